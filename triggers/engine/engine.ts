import type { Clock } from '../time/clock.ts';
import { applyCheckOutcome, applyDetection } from './detections.ts';
import { applyOutcome } from './fires.ts';
import { flow } from './flow.ts';
import { CHECK_INDEX, type Entry, type Incident, type Plan } from './journal.ts';
import { Ledger } from './ledger.ts';
import { placeFirstMark, restartMarks } from './marks.ts';
import {
  armed,
  type Effects,
  type EngineState,
  type Job,
  type Release,
  type Summary,
  type TriggerState,
} from './state.ts';
import { progressOf, releaseOf, runningJobs, summaryOf } from './views.ts';

/** Decides what fires and when, from an env's journal alone. It reads no clock and does no I/O. */
export class Engine {
  private readonly ledger: Ledger;

  constructor(state: EngineState) {
    this.ledger = new Ledger(state);
  }

  get applied(): number {
    return this.ledger.state.applied;
  }

  apply(entry: Entry): void {
    const { ledger } = this;
    if (entry.seq !== this.applied + 1) throw new Error(`entry ${entry.seq} came after entry ${this.applied}`);
    ledger.state.applied = entry.seq;
    // Finding the next timer costs a pass over the triggers, and only a long silence can hide a late one.
    const wakeAtMs = entry.at - ledger.state.wallMs > 1000 ? this.summary().wakeAtMs : null;
    ledger.state.wallMs = Math.max(ledger.state.wallMs, entry.at);
    ledger.noteDelay(null, wakeAtMs, entry.at);
    const capped = new Set<TriggerState>();
    // What fell due before a call comes first, so that a late call loses to its deadline.
    if (entry.type === 'detection' || entry.type === 'clock') flow(ledger, capped);
    handle(ledger, entry);
    flow(ledger, capped);
  }

  takeEffects(): Effects {
    const { changed, ...pending } = this.ledger.takePending();
    return {
      ...pending,
      applied: this.applied,
      progress: [...changed].map((trigger) => [trigger.plan.key, progressOf(trigger)]),
      summary: this.summary(),
    };
  }

  summary(): Summary {
    return summaryOf(this.ledger);
  }

  release(): Release {
    return releaseOf(this.ledger);
  }

  runningJobs(): Job[] {
    return runningJobs(this.ledger);
  }

  get isValid(): boolean {
    return this.ledger.state.problems.length === 0;
  }

  /** In order of registration. */
  get triggers(): ReadonlyMap<number, Readonly<TriggerState>> {
    return this.ledger.triggers;
  }

  snapshot(): EngineState {
    return { ...this.ledger.state, triggers: [...this.ledger.triggers.values()] };
  }
}

function handle(ledger: Ledger, entry: Entry): void {
  switch (entry.type) {
    case 'detection':
      applyDetection(ledger, entry, entry.seq);
      break;
    case 'outcome': {
      const trigger = ledger.triggers.get(entry.key);
      if (trigger) (entry.index === CHECK_INDEX ? applyCheckOutcome : applyOutcome)(ledger, trigger, entry, entry.seq);
      break;
    }
    case 'register':
      for (const plan of entry.plans) register(ledger, plan);
      break;
    case 'remove':
      for (const trigger of entry.keys.flatMap((key) => ledger.triggers.get(key) ?? [])) {
        remove(ledger, trigger);
        ledger.log('removed', trigger.plan.id);
      }
      break;
    case 'clear':
      for (const trigger of ledger.triggers.values()) remove(ledger, trigger);
      Object.assign(ledger.state, { logBase: ledger.state.logged, concurrentFires: false, depths: [] });
      if (entry.forgetProblems) Object.assign(ledger.state, { problems: [], clockGeneration: 0 });
      break;
    case 'settings':
      ledger.state.concurrentFires = entry.concurrentFires;
      break;
    case 'clock':
      if (entry.restart) restartClock(ledger, entry.clock);
      else ledger.state.clock = entry.clock;
      break;
    case 'incident':
      recordIncident(ledger, entry);
      break;
    case 'tick':
      break;
  }
}

function register(ledger: Ledger, plan: Plan): void {
  const trigger = armed(plan);
  ledger.add(trigger);
  ledger.log('added', plan.id);
  if (plan.schedule) placeFirstMark(ledger, trigger);
}

function remove(ledger: Ledger, trigger: TriggerState): void {
  if (ledger.active.has(trigger)) {
    const detail = 'it was edited or removed in the middle of a fire or a check, which did not end';
    ledger.problem({ kind: 'fire_interrupted', detail }, trigger.plan.id);
  }
  ledger.delete(trigger);
}

/** A delay keeps the time that it had left. A wait for working hours is worked out again. */
function restartClock(ledger: Ledger, clock: Clock | null): void {
  const before = ledger.now;
  ledger.state.clock = clock;
  if (clock) ledger.state.clockGeneration++;
  const shift = ledger.now - before;
  for (const trigger of ledger.active) {
    for (const fire of trigger.fires) {
      fire.base += shift;
      if (fire.resumesAt === undefined) continue;
      fire.resumesAt = fire.awaitsHours ? ledger.now : fire.resumesAt + shift;
      fire.dueAt = fire.resumesAt;
    }
    ledger.touch(trigger);
  }
  restartMarks(ledger);
}

function recordIncident(ledger: Ledger, incident: Incident): void {
  const { kind, detail, triggers } = incident;
  for (const id of triggers.length > 0 ? triggers : [null]) {
    const trigger = id === null ? undefined : ledger.byId.get(id);
    if (trigger && kind === 'eval_error') ledger.countFailure(trigger);
    // Nothing is known to have happened to a trigger, so the firing log stays as it was.
    if (kind !== 'gateway_lost') ledger.log(kind, id, { detail });
    ledger.problem(incident, id);
  }
}
