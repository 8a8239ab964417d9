import { type Env, playOf } from '../api/env.ts';
import type { EpisodeSummary } from '../api/episodes.ts';
import type { SettleReport } from '../api/shapes.ts';
import { saveEpisode } from '../store/envs/episodes.ts';
import { hasRun, readEvents, trajectoryText } from '../store/envs/logs.ts';
import type { Start } from '../store/envs/tasks.ts';
import type { Grade } from '../tasks/shapes.ts';
import { formatWallTime, parseDuration, SECOND } from '../triggers/time/instants.ts';
import type { Admin } from './admin.ts';
import { headOf } from './progress.ts';
import { settle } from './settle.ts';
import { startOf } from './starts.ts';

const DEFAULT_RETAIN = 'P30D';
const MAX_KEPT_EVENTS = 10_000;
/** A reset does not wait for a run that is still going on. Its episode then says so. */
const RESET_SETTLE_SECONDS = 0.5;

export interface Ending {
  by: EpisodeSummary['ended_by'];
  start: Start & { answer?: string };
  report: SettleReport;
  grade?: Pick<EpisodeSummary, 'outcome' | 'reward'> & Pick<Grade, 'checks' | 'metrics'>;
}

export async function keepEpisode({ db }: Admin, env: Env, { by, start, report, grade }: Ending): Promise<void> {
  const { rollout, retain = DEFAULT_RETAIN } = env.setup;
  const { events: logged, traced } = await headOf(db, env);
  const dropped = Math.max(0, logged - MAX_KEPT_EVENTS);
  const { outcome = null, reward = null, checks = [], metrics = {} } = grade ?? {};
  const { valid, ...found } = report;
  const summary: EpisodeSummary = {
    id: by === 'reset' ? `${env.ref}.${playOf(env)}` : env.id,
    env: rollout?.parent ?? env.id,
    task: rollout?.task ?? null,
    labels: start.labels,
    ended_by: by,
    ended_at: formatWallTime(Date.now()),
    valid,
    outcome,
    reward,
    metrics,
  };
  const details = {
    ...found,
    checks,
    prompt: start.task?.prompt ?? null,
    params: start.task?.params ?? {},
    answer: start.answer ?? null,
    events: await readEvents(db, env.ref, [dropped, logged], { withTimes: true }),
    events_dropped: dropped,
  };
  await saveEpisode(db, summary, details, parseDuration(retain) / SECOND, (tx) => trajectoryText(tx, env.ref, traced));
}

/** Keeps the run that a reset is about to end, if its logs hold anything. */
export async function keepBeforeReset(admin: Admin, env: Env): Promise<void> {
  if (!(await hasRun(admin.db, env.ref))) return;
  const [start, report] = await Promise.all([startOf(admin, env), settle(admin, env, RESET_SETTLE_SECONDS)]);
  await keepEpisode(admin, env, { by: 'reset', start, report });
}
