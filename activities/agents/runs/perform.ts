import { randomUUID } from 'node:crypto';
import { Context } from '@temporalio/activity';
import { ApplicationFailure, ApplicationFailureCategory } from '@temporalio/common';
import type { Logger } from 'pino';
import type { Counter } from 'prom-client';
import { Lease } from '../../../lib/lease.ts';
import { retrying } from '../../../lib/retry.ts';
import {
  finishRun,
  type HeldRun,
  type Hold,
  LEASE_SECONDS,
  readStatus,
  releaseRun,
  renewLease,
  takeRun,
} from '../../../store/automations/attempts.ts';
import { finishEvaluationRun } from '../../../store/automations/evaluations.ts';
import { announceRun, runTopic } from '../../../store/automations/topics.ts';
import type { Bus } from '../../../store/bus.ts';
import type { StopReason } from '../agent.ts';
import { Attempt, type AttemptTools } from './attempt.ts';

const FIRST_RETRY_MS = 500;
const SLOWEST_RETRY_MS = 15_000;

export interface Performer extends Pick<AttemptTools, 'db' | 'agents' | 'envs' | 'backstage'> {
  bus: Bus;
  log: Logger;
  finished: Counter<'outcome'>;
  /** Lets a worker that is stopping turn an attempt down, and wait for those that it began. */
  admit?<T>(attempt: () => Promise<T>): Promise<T>;
}

const BEAT_MS = (LEASE_SECONDS * 1000) / 5;

/** Gives the run's final status. While another worker's lease lasts, it only waits. */
export async function performRun(performer: Performer, runId: string): Promise<string> {
  const { db, bus, admit = (attempt) => attempt() } = performer;
  const activity = Context.current();
  const hold: Hold = { runId, holder: randomUUID() };
  const heartbeat = setInterval(() => activity.heartbeat(), BEAT_MS);
  const shutdown = new AbortController();
  // When only Temporal loses track of the activity, the agent is still at work: the attempt goes on without it.
  const abandoned = activity.cancelled.catch((error) => {
    if (!activity.cancellationDetails?.workerShutdown) throw error;
    shutdown.abort();
    return new Promise<never>(() => {});
  });
  abandoned.catch(() => {});
  try {
    for (;;) {
      const attempt = () => takeRun(db, hold).then((run) => run && runAttempt(performer, hold, run, shutdown.signal));
      const ended = await Promise.race([admit(attempt), abandoned]);
      if (ended) return ended;
      const status = (await readStatus(db, runId)) ?? 'deleted';
      if (status !== 'starting' && status !== 'running') return status;
      await bus.next(runTopic(runId), 500);
      activity.cancellationSignal.throwIfAborted();
    }
  } finally {
    clearInterval(heartbeat);
  }
}

/** Keeps the lease while an attempt lasts, and stores how it ended. */
async function runAttempt(performer: Performer, hold: Hold, run: HeldRun, shutdown: AbortSignal): Promise<string> {
  const { db, bus, log } = performer;
  const stop = new AbortController();
  const persist: AttemptTools['persist'] = (statement) =>
    retrying(statement, { forMs: Number.POSITIVE_INFINITY, signal: shutdown, mayRetry: () => !db.ending });
  const leave = (): void => stop.abort('shutdown' satisfies StopReason);
  const lease = new Lease(LEASE_SECONDS * 1000, () =>
    renewLease(db, hold).catch((error) => {
      if (db.ending) leave();
      throw error;
    }),
  );
  const cancel = (): void => stop.abort('cancelled' satisfies StopReason);
  lease.hold(performance.now());
  lease.signal.addEventListener('abort', cancel);
  const unsubscribe = bus.subscribe(runTopic(run.id), () => lease.renew().catch(() => {}));
  shutdown.addEventListener('abort', leave);
  if (shutdown.aborted) leave();
  const end = await new Attempt({ ...performer, persist, stop, shutdown }, hold, run).perform().finally(() => {
    lease.signal.removeEventListener('abort', cancel);
    lease.release();
    unsubscribe();
  });

  if ('why' in end) {
    const { why, unsent, cause = why } = end;
    // Chosen here, so that the run can show it.
    const retryMs = Math.min(FIRST_RETRY_MS * 2 ** (run.attempts - 1), SLOWEST_RETRY_MS);
    await persist(() => releaseRun(db, hold, { unsent, cause, retryMs }));
    throw ApplicationFailure.create({
      message: why,
      category: ApplicationFailureCategory.BENIGN,
      nextRetryDelay: retryMs,
    });
  }
  await persist<unknown>(() =>
    run.evaluation ? finishEvaluationRun(db, run.automationId, hold, end) : finishRun(db, hold, end),
  );
  announceRun(bus, run);
  performer.finished.inc({ outcome: end.error?.code ?? end.status });
  if (end.error) log.warn({ automationId: run.automationId, runId: run.id, code: end.error.code }, 'A run failed');
  return end.status;
}
