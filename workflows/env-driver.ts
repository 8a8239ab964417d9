import {
  condition,
  proxyLocalActivities,
  scheduleActivity,
  scheduleLocalActivity,
  workflowInfo,
} from '@temporalio/workflow';
import type { EnvActivities, Opened, Work, WorkResult } from '../activities/actions/index.ts';
import type { Appended } from '../envs/workflow-messages.ts';
import { Engine } from '../triggers/engine/engine.ts';
import { type Entry, type Step, stepId } from '../triggers/engine/journal.ts';
import { initialState, type Release, type Sequence } from '../triggers/engine/state.ts';
import { temporalName, temporalSummary } from '../triggers/labels.ts';
import { Alarm } from './env-alarm.ts';
import { namesOf, showDetails, showTags, withFirings } from './env-story.ts';
import { LEASED_HEARTBEAT_TIMEOUT } from './heartbeats.ts';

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
const LOCAL = { startToCloseTimeout: '1 minute', retry } as const;
const QUICK = { startToCloseTimeout: '5s', retry } as const;
const PATIENT = { startToCloseTimeout: '30 days', heartbeatTimeout: '2s', retry } as const;
const { saveCheckpoint } = proxyLocalActivities<EnvActivities>(LOCAL);

/** Feeds an env's journal to the engine, and has activities carry out what the engine decides. */
export class EnvDriver {
  release: Release = { applied: 0, open: {} };
  /** Of a rollout. Undefined in a history of format 1, which must replay with the activities that it had. */
  private parent: string | null | undefined;
  private engine = new Engine(initialState());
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
  private usedMs = 0;
  /** Read only after a local activity. Before a slow one, a replay sees a greater length than the first run did. */
  private historyLength = 0;
  private isTooLarge = false;

  constructor(
    private readonly ref: string,
    public recent: string[],
  ) {}

  private get isFormat1(): boolean {
    return this.parent === undefined;
  }

  get isLong(): boolean {
    return this.historyLength >= EVENTS_AT_MOST || this.isTooLarge;
  }

  hear({ head, entries, isDeleted }: Appended): void {
    if (isDeleted) this.isGone = true;
    this.head = Math.max(this.head, head);
    for (const entry of entries) if (entry.seq > this.engine.applied) this.heard.set(entry.seq, entry);
  }

  async run(): Promise<'env is gone' | 'history is long'> {
    const name = this.recent.length > 0 ? temporalName(`Before this run: ${this.recent.at(-1)}`) : 'openEnv';
    const { state, page, parent } = await scheduleLocalActivity<Opened>(name, [{ open: this.ref }], LOCAL);
    this.parent = parent;
    this.engine = new Engine(state);
    this.release = this.engine.release();
    this.take({ page, tookMs: 0 });
    while (!this.isGone) {
      if (this.hasWork()) await this.work();
      else await this.rest();
      // Temporal discards a task that ends the run while a signal comes in, so end it in one that has done nothing else.
      if ((this.isLong || this.hasBeenIdle()) && this.usedMs === 0 && !this.isGone) {
        // A timer that fired now would discard it too.
        for (const alarm of [this.idle, this.nextEvent]) alarm.set(null);
        await saveCheckpoint(this.ref, this.engine.snapshot());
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
    showDetails(this.engine, this.recent);
    this.nextEvent.set(this.engine.summary().wakeAtMs);
    if (this.idle.rungFor !== undefined) this.idle.set(null);
    if (this.isLong) this.idle.set(Date.now() + LAST_QUERY_MS);
    else if (this.historyLength >= EVENTS_WHEN_IDLE && !this.idle.isSet && this.watched.size === 0) {
      this.idle.set(Date.now() + IDLE_MS);
      this.appliedWhenIdleBegan = this.engine.applied;
    }
    await condition(() => this.hasWork() || this.idle.rungFor !== undefined);
    this.usedMs = 0;
  }

  private async work(): Promise<void> {
    const { ref, engine, heard } = this;
    if (this.usedMs >= TASK_BUDGET_MS) {
      // An ordinary activity lets the task end.
      this.watchSlowSteps();
      showDetails(engine, this.recent);
      const read: Work = { ref, after: engine.applied, reads: true };
      this.take(await scheduleActivity(this.isFormat1 ? 'takeTurn' : 'readJournal', [read], QUICK));
      this.usedMs = 0;
      return;
    }

    const entries: Entry[] = [];
    for (let entry = heard.get(engine.applied + 1); entry; entry = heard.get(engine.applied + 1)) {
      heard.delete(entry.seq);
      engine.apply(entry);
      entries.push(entry);
    }
    const reset = entries.findLast((entry) => entry.type === 'clear' && entry.forgetProblems);
    const effects = entries.length > 0 ? engine.takeEffects() : undefined;
    const free = this.isFormat1 ? 0 : MAX_WATCHED - this.watched.size;
    const slow = effects?.sequences.filter(({ isSlow }) => isSlow).slice(0, free) ?? [];
    if (effects) effects.sequences = effects.sequences.filter((sequence) => !slow.includes(sequence));
    const names = effects ? namesOf(entries, effects) : ['read the journal'];
    this.recent = withFirings(this.recent, effects?.headlines.splice(0) ?? []);
    const work: Work = {
      ref,
      effects,
      reset: reset && { seq: reset.seq, state: engine.snapshot() },
      after: engine.applied,
      tickAt: this.nextEvent.rungFor,
      reads: this.mustRead || this.head > engine.applied,
    };
    this.mustRead = false;
    if (work.tickAt !== undefined) this.nextEvent.set(null);
    // One activity does the work, since each costs a commit. Those before it show what else has ended or begun.
    const shown = (this.isFormat1 ? ['takeTurn'] : names).map((name, at, { length }) =>
      scheduleLocalActivity<WorkResult>(name, at === length - 1 ? [work] : [], LOCAL),
    );
    this.take((await Promise.all(shown)).at(-1) as WorkResult);
    for (const sequence of slow) this.watch(sequence);
    showTags(this.parent ?? null, this.engine.isValid);
    this.release = this.engine.release();
    ({ historyLength: this.historyLength, continueAsNewSuggested: this.isTooLarge } = workflowInfo());
  }

  private take({ page, tookMs }: WorkResult): void {
    this.usedMs += tookMs + 1;
    if (page?.state) this.engine = new Engine(page.state);
    if (page === null) this.isGone = true;
    else if (page) this.hear(page);
  }

  private watchSlowSteps(): void {
    for (const sequence of this.engine.runningSteps()) this.watch(sequence);
  }

  /** An ordinary activity runs a slow step. It waits for one that is under way, and takes it over if its worker dies. */
  private watch({ label, steps }: Sequence): void {
    const step = steps[0] as Step;
    const id = stepId(step);
    if (this.watched.has(id) || this.watched.size >= MAX_WATCHED) return;
    this.watched.add(id);
    const options = { ...PATIENT, summary: temporalSummary(label) };
    void scheduleActivity(this.isFormat1 ? 'awaitStep' : 'runAction', [this.ref, step], options)
      // By then the step has a lease, which shows a worker's death in place of frequent heartbeats.
      .then((result) => {
        const leased = { ...options, heartbeatTimeout: LEASED_HEARTBEAT_TIMEOUT } as const;
        return result === 'still running' && scheduleActivity('continueAction', [this.ref, step], leased);
      })
      // Whatever became of the activity, the journal has the outcome, and a step that is still running is watched again.
      .catch(() => {})
      .then(() => {
        this.watched.delete(id);
        this.mustRead = true;
      });
  }
}
