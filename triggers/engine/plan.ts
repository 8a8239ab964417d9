import { executorOf, type RegisteredTrigger, type TriggerConfig } from '../config.ts';
import { actionLabel, shorten } from '../labels.ts';
import { callPlaceholders } from '../registration.ts';
import type { Action } from '../schema/actions.ts';
import { isCallWhen, type WhenOf } from '../schema/when.ts';
import { parseDuration, parseMoment } from '../time/instants.ts';
import type { ActionPlan, Interval, Plan, Schedule } from './journal.ts';

const MAX_LABEL_LENGTH = 80;

const intervalOf = (given: string | { mean: string; seed?: number }, seed?: number): Interval =>
  typeof given === 'string'
    ? { length: parseDuration(given) }
    : { length: parseDuration(given.mean), seed: seed ?? given.seed };

function planAction(action: Action, config: TriggerConfig): ActionPlan {
  const plan: ActionPlan = { label: shorten(actionLabel(action), MAX_LABEL_LENGTH) };
  if (action.delay) plan.delay = intervalOf(action.delay);
  const executor = action.type === 'nl' && executorOf(config, action.executor);
  if (executor) plan.executor = { name: action.executor, role: executor.role, hours: executor.hours };
  return plan;
}

const planSchedule = ({ at, after, offset = 'PT0S', every, seed, count, until }: WhenOf<'time'>): Schedule => ({
  at: at === undefined ? undefined : parseMoment(at),
  after: after === undefined ? undefined : { anchor: after, offset: parseDuration(offset) },
  every: every === undefined ? undefined : intervalOf(every, seed),
  count,
  until: until === undefined ? undefined : parseMoment(until),
});

/** The part of a trigger that its env's workflow may see. */
export function planOf({ key, spec }: Pick<RegisteredTrigger, 'key' | 'spec'>, config: TriggerConfig): Plan {
  const { id, when, actions } = spec;
  const plan: Plan = { key, id, type: when.type, actions: actions.map((action) => planAction(action, config)) };
  if (when.type === 'time') plan.schedule = planSchedule(when);
  else if (when.after !== undefined) plan.after = when.after;
  if (!isCallWhen(when)) return plan;
  if (when.repeat) plan.repeat = true;
  if (spec.barrier) plan.isHeld = true;
  if (when.nth !== undefined) plan.nth = [when.nth].flat();
  if (when.probability !== undefined) plan.chance = { probability: when.probability, seed: when.seed as number };
  if (callPlaceholders(spec).length > 0) plan.usesValues = true;
  if (when.repeat && actions.every(({ type }) => type === 'nl' || type === 'notify')) plan.mayOverlap = true;
  return plan;
}
