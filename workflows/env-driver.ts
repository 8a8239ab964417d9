import { condition, proxyActivities, proxyLocalActivities, workflowInfo } from '@temporalio/workflow';
import type { EnvActivities, Turn, TurnResult } from '../activities/actions/index.ts';
import type { Appended } from '../envs/workflow-messages.ts';
import { Engine } from '../triggers/engine/engine.ts';
import { type Entry, type Step, stepId } from '../triggers/engine/journal.ts';
import { type Effects, initialState, type Release } from '../triggers/engine/state.ts';
import { temporalSummary } from '../triggers/labels.ts';
import { Alarm } from './env-alarm.ts';

/** A replay must fit in one task, at up to 10 ms an event on a busy machine. An idle run ends earlier. */
const EVENTS_WHEN_IDLE = 60;
const EVENTS_AT_MOST = 160;
const IDLE_MS = 500;
/** Lets the query that follows a task be answered before the run ends. */
const LAST_QUERY_MS = 150;
/** Temporal bounds a workflow's pending activities. Steps beyond this still run, and are watched as others end. */
const MAX_WATCHED = 100;
/** A barrier's query waits for the open task, so local activities may keep one open only for this long. */
const TASK_BUDGET_MS = 100;

const retry = { initialInterval: '100ms', maximumInterval: '1s' } as const;
const local = proxyLocalActivities<EnvActivities>({ startToCloseTimeout: '1 minute', retry });
const ordinary = proxyActivities<EnvActivities>({ startToCloseTimeout: '5s', retry });
const patient = proxyActivities<EnvActivities>({ startToCloseTimeout: '30 days', heartbeatTimeout: '2s', retry });

/** Feeds an env's journal to the engine, and has activities carry out what the engine decides. */
export class EnvDriver {
  release: Release = { applied: 0, open: {} };
  private engine = new Engine(initialState());
  private readonly ref: string;
  private readonly heard = new Map<number, Entry>();
  private head = 0;
  private isGone = false;
  /** A slow step has ended, so the journal has grown by its outcome. */
  private mustRead = false;
  private readonly watched = new Set<string>();
  private readonly nextEvent = new Alarm('next mark or end of a wait');
  private readonly idle = new Alarm('idle before continuing as new');
  private appliedWhenIdleBegan = 0;
  /** What local activities have taken since the workflow last waited for anything else. */
  private spentMs = 0;
  /** Read only after a local activity. Before a slow one, a replay sees a greater length than the first run did. */
  private historyLength = 0;
  private isTooLarge = false;

  constructor(ref: string) {
    this.ref = ref;
  }

  get isLong(): boolean {
    return this.historyLength >= EVENTS_AT_MOST || this.isTooLarge;
  }

  hear({ head, entries }: Appended): void {
    this.head = Math.max(this.head, head);
    for (const entry of entries) if (entry.seq > this.engine.applied) this.heard.set(entry.seq, entry);
  }

  async run(): Promise<'env is gone' | 'history is long'> {
    const { state, page } = await local.openEnv(this.ref);
    this.engine = new Engine(state);
    this.release = this.engine.release();
    this.take({ page, tookMs: 0 });
    while (!this.isGone) {
      if (this.hasWork()) await this.turn();
      else await this.rest();
      // Temporal discards a task that ends the run while a signal comes in, so end it in one that has done nothing else.
      if ((this.isLong || this.hasBeenIdle()) && this.spentMs === 0 && !this.isGone) {
        // A timer that fired now would discard it too.
        for (const alarm of [this.idle, this.nextEvent]) alarm.set(null);
        await local.saveCheckpoint(this.ref, this.engine.snapshot());
        return 'history is long';
      }
    }
    return 'env is gone';
  }

  private hasWork(): boolean {
    return this.head > this.engine.applied || this.mustRead || this.nextEvent.rungFor !== undefined;
  }

  private hasBeenIdle(): boolean {
    return this.idle.rungFor !== undefined && this.head <= this.appliedWhenIdleBegan;
  }

  private async rest(): Promise<void> {
    this.watchSlowSteps();
    this.nextEvent.set(this.engine.summary().wakeAtMs);
    if (this.idle.rungFor !== undefined) this.idle.set(null);
    if (this.isLong) this.idle.set(Date.now() + LAST_QUERY_MS);
    else if (this.historyLength >= EVENTS_WHEN_IDLE && !this.idle.isSet && this.watched.size === 0) {
      this.idle.set(Date.now() + IDLE_MS);
      this.appliedWhenIdleBegan = this.engine.applied;
    }
    await condition(() => this.hasWork() || this.idle.rungFor !== undefined);
    this.spentMs = 0;
  }

  private async turn(): Promise<void> {
    const { ref, engine, heard } = this;
    if (this.spentMs >= TASK_BUDGET_MS) {
      // An ordinary activity lets the task end.
      this.watchSlowSteps();
      this.take(await ordinary.takeTurn({ ref, after: engine.applied, reads: true }));
      this.spentMs = 0;
      return;
    }

    const before = engine.applied;
    let resetAt: number | undefined;
    for (let entry = heard.get(before + 1); entry; entry = heard.get(engine.applied + 1)) {
      heard.delete(entry.seq);
      engine.apply(entry);
      if (entry.type === 'clear' && entry.forgetProblems) resetAt = entry.seq;
    }
    const effects = engine.applied > before ? engine.takeEffects() : undefined;
    const turn: Turn = {
      ref,
      effects,
      reset: resetAt === undefined ? undefined : { seq: resetAt, state: engine.snapshot() },
      after: engine.applied,
      tickAt: this.nextEvent.rungFor,
      reads: this.mustRead || this.head > engine.applied,
    };
    this.mustRead = false;
    if (turn.tickAt !== undefined) this.nextEvent.set(null);
    this.take(await local.takeTurn.executeWithOptions({ summary: summarise(effects) }, [turn]));
    this.release = this.engine.release();
    ({ historyLength: this.historyLength, continueAsNewSuggested: this.isTooLarge } = workflowInfo());
  }

  private take({ page, tookMs }: TurnResult): void {
    this.spentMs += tookMs + 1;
    if (page?.state) this.engine = new Engine(page.state);
    if (page === null) this.isGone = true;
    else if (page) this.hear(page);
  }

  /** A step that outlasted its turn gets an ordinary activity, which also takes it over if its worker dies. */
  private watchSlowSteps(): void {
    for (const { label, steps } of this.engine.runningJobs()) {
      const step = steps[0] as Step;
      const id = stepId(step);
      if (this.watched.has(id) || this.watched.size >= MAX_WATCHED) continue;
      this.watched.add(id);
      void patient.awaitStep
        .executeWithOptions({ summary: temporalSummary(label) }, [this.ref, step])
        // Whatever became of the activity, a step that is still running is watched again.
        .catch(() => {})
        .then(() => {
          this.watched.delete(id);
          this.mustRead = true;
        });
    }
  }
}

function summarise(effects: Effects | undefined): string {
  if (!effects) return 'read the journal';
  const logged = effects.events
    .slice(-5)
    .map(({ fields }) => [fields.trigger_id, fields.kind].filter(Boolean).join(': '));
  const labels = effects.jobs.length > 0 ? effects.jobs.slice(0, 5).map(({ label }) => label) : logged;
  return temporalSummary(labels.join('; ') || 'nothing fired');
}
