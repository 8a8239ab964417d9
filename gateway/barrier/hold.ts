import type { Env } from '../../api/env.ts';
import { within } from '../../lib/timing.ts';
import type { Position } from '../../store/envs/journal.ts';
import { idsOf, type Watcher } from '../../triggers/matching/matcher.ts';
import type { Trouble } from '../../triggers/problems.ts';
import { DEFAULT_BARRIER_SECONDS } from '../../triggers/schema/trigger.ts';
import { formatWallTime } from '../../triggers/time/instants.ts';
import type { GatewayContext } from '../context.ts';
import { type Recorder, STORE_WAIT_MS } from './recorder.ts';
import { traceLine } from './trace.ts';

/** Marks the env before the answer goes out, unless Postgres is slow. */
export const reportBriefly = (recorder: Recorder, env: Env, trouble: Trouble, triggers?: string[]): Promise<unknown> =>
  recorder.briefly(env, STORE_WAIT_MS, recorder.report(env, trouble, triggers));

/**
 * Holds a call for its triggers' barriers, or for the word on which intercepts apply. Gives the detection's number
 * if it was released; otherwise the call goes on regardless, and the env is marked.
 */
export async function hold(
  { recorder, barriers }: GatewayContext,
  env: Env,
  watchers: Watcher[],
  stored: Promise<Position | undefined>,
  fires: number,
): Promise<number | undefined> {
  const startedAt = Date.now();
  // The fires of a batch run one after another, and each has the trigger's time.
  const seconds =
    fires * Math.max(...watchers.map(({ trigger }) => trigger.barrier?.timeout_seconds ?? DEFAULT_BARRIER_SECONDS));
  const keys = watchers.filter(({ trigger }) => trigger.barrier).map(({ key }) => key);
  const deadline = startedAt + seconds * 1000;

  const seq = (await within(seconds * 1000, recorder.unlessDown(env, stored)))?.entry;
  const verdict = seq === undefined ? undefined : await barriers.wait(env.ref, seq, keys, deadline);
  const released = verdict?.ending === 'released';
  if (seq !== undefined && keys.length > 0) {
    const span = {
      started_at: formatWallTime(startedAt),
      held_ms: Date.now() - startedAt,
      released,
      trigger_ids: idsOf(watchers).sort(),
    };
    void recorder.recordSoon(env, { hold: [seq, span] });
  }
  if (released) return seq;

  if (verdict?.ending === 'timeout') {
    const trigger_ids = idsOf(
      watchers.filter(({ key, trigger }) => !trigger.barrier || verdict.held.includes(key)),
    ).sort();
    const fields = {
      source: 'trigger_engine',
      at: watchers[0]?.beforeCall ? 'before_call' : 'provoking_call',
      trigger_ids,
      timeout_s: seconds,
    };
    void recorder.record(env, { line: traceLine(env, 'trigger_barrier_timeout', fields) });
    const detail = `the barrier timed out after ${seconds} s, and the call went on before the fire had ended`;
    await reportBriefly(recorder, env, { kind: 'barrier_timeout', detail }, trigger_ids);
  } else {
    const detail = `${verdict ? 'Temporal' : 'Postgres'} is unreachable, so the barrier let the call go on; the trigger fires when it is back`;
    await reportBriefly(recorder, env, { kind: 'outage', detail }, idsOf(watchers).sort());
  }
  return undefined;
}
