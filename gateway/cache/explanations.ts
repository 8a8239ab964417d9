import { parse as parseQuery } from 'node:querystring';
import { type Env, watchedRoles } from '../../api/env.ts';
import type { DescribedCall } from '../../api/requests.ts';
import type { Explanation } from '../../api/shapes.ts';
import { catchUp, progressIn } from '../../envs/progress.ts';
import { own, Refusal, suggestion } from '../../lib/issues.ts';
import { readStoredTriggers, type StoredTrigger } from '../../store/envs/logs.ts';
import { readNearMisses } from '../../store/envs/near-misses.ts';
import { coerceArgs } from '../../triggers/coercion.ts';
import { planOf } from '../../triggers/engine/plan.ts';
import { actionLabel, provokingLabel, whenLabel } from '../../triggers/labels.ts';
import { type Call, provokingOf } from '../../triggers/matching/calls.ts';
import { explainStatus, judge, judgeStateTrigger, type Surroundings } from '../../triggers/matching/explain.ts';
import { DEFAULT_ROLE } from '../../triggers/schema/fields.ts';
import type { Verdict } from '../../triggers/shapes.ts';
import { operationOf } from '../../upstreams/operations.ts';
import type { GatewayContext } from '../context.ts';
import { sitePathOf } from '../proxy/paths.ts';
import { nearest } from './near-misses.ts';
import type { ServedEnv } from './served-env.ts';

/** Calls that there was no time to compare are left for the next time. */
const COMPARE_BUDGET_MS = 100;

async function survey(
  gateway: GatewayContext,
  served: ServedEnv,
): Promise<{ stored: StoredTrigger[]; around: Surroundings }> {
  const { env } = served;
  await catchUp(gateway, env);
  const stored = await readStoredTriggers(gateway.db, env.ref);
  const around = {
    clockIsSet: env.live.clock !== null,
    hasWebsiteTriggers: served.matcher.hasWebsiteTriggers,
    hasWebsites: Object.keys(env.setup.websites).length > 0,
    watchedRoles: watchedRoles(env),
    progressById: new Map(stored.map((trigger) => [trigger.spec.id, progressIn(trigger)])),
  };
  return { stored, around };
}

const watchersByKey = ({ matcher }: ServedEnv) => new Map(matcher.watchers.map((watcher) => [watcher.key, watcher]));

export async function explainTriggers(gateway: GatewayContext, served: ServedEnv): Promise<Explanation[]> {
  const { stored, around } = await survey(gateway, served);
  const saved = new Map((await readNearMisses(gateway.db, [served.env.ref])).map(({ key, misses }) => [key, misses]));
  served.misses.compare(performance.now() + COMPARE_BUDGET_MS);
  return stored.map((trigger) => {
    const { key, spec } = trigger;
    const progress = progressIn(trigger);
    const misses = nearest([...(served.misses.kept.get(key) ?? []), ...(saved.get(key) ?? [])]);
    return {
      id: spec.id,
      status: progress.status,
      fire_count: progress.fire_count,
      label: whenLabel(spec.when),
      actions: [...spec.actions.map(actionLabel), ...(spec.rewrite ? ['rewrite the answer'] : [])],
      explanation: explainStatus(spec, progress, around),
      near_misses: served.finished.has(key) ? [] : misses.map(({ distance: _, ...miss }) => miss),
    };
  });
}

async function callFrom({ world }: GatewayContext, env: Env, described: DescribedCall): Promise<Call> {
  const { tool, app = '', method = 'GET', status = 200, args = {}, result, headers = {} } = described;
  const role = described.role ?? env.setup.rollout?.role ?? DEFAULT_ROLE;
  if (tool !== undefined) {
    const listed = (await world.catalog(env)).byName.get(tool)?.tool;
    const readOnly = listed?.annotations?.readOnlyHint;
    return {
      source: 'tool',
      tool,
      role,
      args: coerceArgs(args, listed?.inputSchema),
      result,
      readOnly,
      isError: described.is_error,
    };
  }
  const { websites } = env.setup;
  const site = own(websites, app);
  if (!site) throw new Refusal(`unknown website '${app}'${suggestion(app, Object.keys(websites))}`);
  const { decoded: path, encoded, query } = sitePathOf(described.path ?? '/');
  const op = operationOf(await world.card(site).catch(() => null), method, encoded);
  return {
    source: 'website',
    app,
    method,
    path,
    op,
    headers: Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value])),
    status,
    role,
    args: { ...parseQuery(query.slice(1)), ...args },
    result,
  };
}

export async function testCall(
  gateway: GatewayContext,
  served: ServedEnv,
  described: DescribedCall,
): Promise<{ call: string; triggers: Verdict[] }> {
  const { env } = served;
  const [call, { stored, around }] = await Promise.all([callFrom(gateway, env, described), survey(gateway, served)]);
  const watchers = watchersByKey(served);
  const triggers = stored.flatMap((trigger) => {
    const { id, when } = trigger.spec;
    if (when.type === 'state') return judgeStateTrigger(id, when, progressIn(trigger), call, around);
    const watcher = watchers.get(trigger.key);
    return watcher ? judge(watcher, planOf(trigger, env.live.config), progressIn(trigger), call, around) : [];
  });
  return { call: provokingLabel(provokingOf(call)), triggers };
}
