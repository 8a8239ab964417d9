import type { Env } from '../api/env.ts';
import { LIFECYCLE_ROUTES } from '../api/env-routes.ts';
import type { SettleReport, SiteReport } from '../api/shapes.ts';
import { causeOf } from '../lib/cause.ts';
import { hasLeftoverSteps } from '../store/envs/intents.ts';
import { progressTopic, waitFor } from '../store/envs/topics.ts';
import { type ProblemKind, problemCause, problemOf } from '../triggers/problems.ts';
import type { Problem } from '../triggers/shapes.ts';
import type { Admin } from './admin.ts';
import { awaitGateways, awaitIdle, headOf, readRows } from './progress.ts';
import { writesByOthers } from './sharing.ts';
import { distinctBackends, readState } from './upstreams.ts';

const problemNow = (kind: ProblemKind, detail: string): Problem => problemOf({ kind, detail }, null, Date.now());

export async function readSites(admin: Admin, env: Env): Promise<Pick<SettleReport, 'sites' | 'problems'>> {
  const problems: Problem[] = [];
  const reads = distinctBackends(env).map(async (backend): Promise<[string, SiteReport][]> => {
    const { name } = backend;
    const isSite = Object.hasOwn(env.setup.websites, name);
    try {
      const { generation, troubles = [], ...report } = await readState(admin, env, backend);
      for (const trouble of troubles)
        problems.push(problemOf({ ...trouble, detail: `${name}: ${trouble.detail}` }, null, Date.now()));
      const startedWith = env.live.generations[name];
      if (startedWith !== undefined && generation !== startedWith) {
        problems.push(problemNow('site_lost_state', `${name} no longer has the data that this env started with`));
      }
      return isSite || report.state_diff ? [[name, report]] : [];
    } catch (error) {
      problems.push(problemNow('site_unreachable', `the state of ${name} could not be read: ${causeOf(error)}`));
      return isSite ? [[name, { state_diff: null }]] : [];
    }
  });
  return { sites: Object.fromEntries((await Promise.all(reads)).flat()), problems };
}

/** Whether the actions of removed triggers have ended by the deadline. */
export const awaitLeftovers = ({ db, bus }: Admin, ref: string, deadline: number): Promise<boolean> =>
  waitFor(bus, progressTopic(ref), deadline, async () => !(await hasLeftoverSteps(db, ref)));

/** What was still going on at the deadline, if anything. */
async function awaitQuiet(admin: Admin, env: Env, deadline: number): Promise<string | undefined> {
  if (!(await awaitIdle(admin, env, deadline))) return 'a fire was still running or due; are the workers up?';
  if (!(await awaitLeftovers(admin, env.ref, deadline))) return 'an action of a removed trigger was still running';
  return undefined;
}

export async function settle(
  admin: Admin,
  env: Env,
  timeoutSeconds: number = LIFECYCLE_ROUTES.settle.waitSeconds,
): Promise<SettleReport> {
  const deadline = Date.now() + timeoutSeconds * 1000;
  const { areClear, missing, wasUnserved } = await awaitGateways(admin, env, deadline);
  const unsettled = areClear ? await awaitQuiet(admin, env, deadline) : 'a gateway still had a call in hand';
  const [{ summary }, triggers, { sites, problems: ofSites }, shared] = await Promise.all([
    headOf(admin.db, env),
    readRows(admin.db, env),
    readSites(admin, env),
    writesByOthers(admin, env),
  ]);
  const logged = (summary?.problems ?? []).map((problem) => ({ ...problem, cause: problemCause(problem) }));
  const unserved = 'after this rollout had begun there was no gateway for a time, so a call may have been refused';
  const silent = `the gateway at ${missing.join(', ')} has gone silent, and may be serving this env without Postgres`;
  const problems = [...logged, ...ofSites, ...shared.map(({ kind, detail }) => problemNow(kind, detail))];
  if (wasUnserved) problems.push(problemNow('gateway_down', unserved));
  if (missing.length > 0) problems.push(problemNow('gateway_missing', silent));
  if (unsettled) problems.push(problemNow('not_settled', `after ${timeoutSeconds} s, ${unsettled}`));
  if (env.live.resetting) problems.push(problemNow('not_settled', 'a reset has not finished'));
  return { valid: problems.length === 0, problems, triggers, sites };
}
