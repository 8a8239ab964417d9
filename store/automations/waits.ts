// Why a run has no agent at work on it.
import type { RunView } from '../../api/automations/views.ts';
import { isoTime } from './values.ts';

interface WaitFacts {
  paused: boolean;
  perHour: number;
  concurrency: number;
  heldUntil: string | null;
  /** When the hourly limit next lets a run start, if that is not now. */
  limitedUntil: string | null;
  isFull: boolean;
  retryCause: string | null;
  retryAt: string | null;
}

export const NO_WORKER = 'it has a slot, and waits for Temporal and a worker';

/** Of the run `r` and its automation `a`. Null once it has finished. */
export const WAIT_FACTS = `case when r.finished_at is null then json_build_object(
  'paused', a.paused, 'perHour', a.per_hour, 'concurrency', a.concurrency,
  'heldUntil', case when r.held_until > now() then ${isoTime('r.held_until')} end,
  'limitedUntil', (
    select ${isoTime("claimed_at + interval '1 hour'")} from runs
    where automation_id = a.id and turn = a.turns + 1 - a.per_hour and claimed_at > now() - interval '1 hour'
  ),
  'isFull', (select count(*) >= a.concurrency from run_slots where automation_id = a.id),
  'retryCause', r.retry_cause, 'retryAt', ${isoTime('r.retry_at')}
) end`;

type Wait = NonNullable<RunView['wait']>;

const wait = (reason: Wait['reason'], message: string, nextTryAt: string | null = null): Wait => ({
  reason,
  message,
  nextTryAt,
});

export function waitOf(status: RunView['status'], facts: WaitFacts): Wait | null {
  const { paused, perHour, concurrency, heldUntil, limitedUntil, isFull, retryCause, retryAt } = facts;
  if (status === 'running') return retryCause === null ? null : wait('retry', retryCause, retryAt);
  if (status === 'starting') return wait('worker', NO_WORKER);
  if (paused) return wait('paused', 'the automation is paused');
  if (heldUntil) return wait('group', 'more calls may join its group', heldUntil);
  if (limitedUntil) return wait('hourly-limit', `the limit of ${perHour} an hour is reached`, limitedUntil);
  return isFull ? wait('concurrency', `the limit of ${concurrency} at once is reached`) : null;
}
