import type { Clock } from '../time/clock.ts';
import { EngineContext } from './context.ts';
import { applyCheckOutcome, applyDetection, checkSequence } from './detections.ts';
import { applyOutcome, isRunning, labelOf, stepOf } from './fires.ts';
import { flow } from './flow.ts';
import { CHECK_INDEX, type Entry, type Incident, type Plan } from './journal.ts';
import { placeFirstMark, restartMarks } from './marks.ts';
import {
  armed,
  type Effects,
  type EngineState,
  type Release,
  type Sequence,
  type Summary,
  type TriggerState,
} from './state.ts';
import { begunFires, progressOf, summaryOf } from './views.ts';

/** Decides what fires and when, from an env's journal alone. It reads no clock and does no I/O. */
export class Engine {
  private readonly context: EngineContext;

  constructor(state: EngineState) {
    this.context = new EngineContext(state);
  }

  get applied(): number {
    return this.context.state.applied;
  }

  apply(entry: Entry): void {
    const { context } = this;
    if (entry.seq !== this.applied + 1) throw new Error(`entry ${entry.seq} came after entry ${this.applied}`);
    context.state.applied = entry.seq;
    // Finding the next timer costs a pass over the triggers, and only a long silence can hide a late one.
    const wakeAtMs = entry.at - context.state.wallMs > 1000 ? this.summary().wakeAtMs : null;
    context.state.wallMs = Math.max(context.state.wallMs, entry.at);
    context.reportDelay(null, wakeAtMs, entry.at);
    const capped = new Set<TriggerState>();
    // What fell due before a call comes first, so that a late call loses to its deadline.
    if (entry.type === 'detection' || entry.type === 'clock') flow(context, capped);
    handle(context, entry);
    flow(context, capped);
  }

  takeEffects(): Effects {
    const { changed, ...pending } = this.context.takePending();
    return {
      ...pending,
      applied: this.applied,
      progress: [...changed].map((trigger) => [trigger.plan.key, progressOf(trigger)]),
      summary: this.summary(),
    };
  }

  summary(): Summary {
    return summaryOf(this.context);
  }

  release(): Release {
    const open = [...this.context.active].flatMap(({ plan, fires, check }) => {
      const awaited = plan.type === 'state' ? check : fires[0];
      return awaited ? [[plan.key, awaited.cause]] : [];
    });
    return { applied: this.applied, open: Object.fromEntries(open) };
  }

  /** One sequence for each step that has been handed out and has no outcome yet. */
  runningSteps(): Sequence[] {
    return [...this.context.active].flatMap((trigger) => [
      ...(trigger.check ? [checkSequence(trigger, trigger.check)] : []),
      ...begunFires(trigger)
        .filter(isRunning)
        .map((fire) => {
          const index = fire.index as number;
          return {
            label: labelOf(trigger, fire, trigger.plan.actions.slice(index, index + 1)),
            steps: [stepOf(trigger, fire, index)],
          };
        }),
    ]);
  }

  get isValid(): boolean {
    return this.context.state.problems.length === 0;
  }

  /** In order of registration. */
  get triggers(): ReadonlyMap<number, Readonly<TriggerState>> {
    return this.context.triggers;
  }

  snapshot(): EngineState {
    return { ...this.context.state, triggers: [...this.context.triggers.values()] };
  }
}

function handle(context: EngineContext, entry: Entry): void {
  switch (entry.type) {
    case 'detection':
      applyDetection(context, entry, entry.seq);
      break;
    case 'outcome': {
      const trigger = context.triggers.get(entry.key);
      if (trigger) (entry.index === CHECK_INDEX ? applyCheckOutcome : applyOutcome)(context, trigger, entry, entry.seq);
      break;
    }
    case 'register':
      for (const plan of entry.plans) register(context, plan);
      break;
    case 'remove':
      for (const trigger of entry.keys.flatMap((key) => context.triggers.get(key) ?? [])) {
        remove(context, trigger);
        context.log('removed', trigger.plan.id);
      }
      break;
    case 'clear':
      for (const trigger of context.triggers.values()) remove(context, trigger);
      Object.assign(context.state, { logBase: context.state.logged, concurrentFires: false, depths: [] });
      if (entry.forgetProblems) Object.assign(context.state, { problems: [], clockGeneration: 0 });
      break;
    case 'settings':
      context.state.concurrentFires = entry.concurrentFires;
      break;
    case 'clock':
      if (entry.restart) restartClock(context, entry.clock);
      else context.state.clock = entry.clock;
      break;
    case 'incident':
      recordIncident(context, entry);
      break;
    case 'rewritten':
      for (const id of entry.triggers)
        context.log('rewritten', id, { detail: `the agent received the changed answer to ${entry.label}` });
      break;
    case 'tick':
      break;
  }
}

function register(context: EngineContext, plan: Plan): void {
  const trigger = armed(plan);
  context.add(trigger);
  context.log('added', plan.id);
  if (plan.schedule) placeFirstMark(context, trigger);
}

function remove(context: EngineContext, trigger: TriggerState): void {
  if (context.active.has(trigger)) {
    const detail = 'it was edited or removed in the middle of a fire or a check, which did not end';
    context.problem({ kind: 'fire_interrupted', detail }, trigger.plan.id);
  }
  context.delete(trigger);
}

/** A delay keeps the time that it had left. A wait for working hours is worked out again. */
function restartClock(context: EngineContext, clock: Clock | null): void {
  const before = context.now;
  context.state.clock = clock;
  if (clock) context.state.clockGeneration++;
  const shift = context.now - before;
  for (const trigger of context.active) {
    for (const fire of trigger.fires) {
      fire.base += shift;
      if (fire.resumesAt === undefined) continue;
      fire.resumesAt = fire.awaitsHours ? context.now : fire.resumesAt + shift;
      fire.dueAt = fire.resumesAt;
    }
    context.touch(trigger);
  }
  restartMarks(context);
}

function recordIncident(context: EngineContext, incident: Incident): void {
  const { kind, detail, triggers } = incident;
  for (const id of triggers.length > 0 ? triggers : [null]) {
    const trigger = id === null ? undefined : context.byId.get(id);
    if (trigger && kind === 'eval_error') context.countFailure(trigger);
    // Nothing is known to have happened to a trigger, so the firing log stays as it was.
    if (kind !== 'gateway_lost') context.log(kind, id, { detail });
    context.problem(incident, id);
  }
}
