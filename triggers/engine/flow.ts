import type { Micros } from '../time/instants.ts';
import type { EngineContext } from './context.ts';
import { actionAt, advance, currentFires, isReady, isRunning } from './fires.ts';
import { catchUp, isDue } from './marks.ts';
import type { Fire, TriggerState } from './state.ts';

interface Candidate {
  trigger: TriggerState;
  fire: Fire;
}

/** Does everything that is possible at this instant without waiting for an action. */
export function flow(context: EngineContext, capped: Set<TriggerState>): void {
  for (let moved = true; moved; ) {
    for (const trigger of context.timed) {
      if (isDue(context, trigger) && !capped.has(trigger) && catchUp(context, trigger)) capped.add(trigger);
    }
    const next = nextFires(context);
    for (const { trigger, fire } of next) advance(context, trigger, fire);
    moved = next.length > 0;
  }
}

/**
 * Triggers run side by side, in order of registration. But under a frozen clock, fires that time made due
 * go one at a time, earliest first, so that the same scenario always gives the same log.
 */
function nextFires(context: EngineContext): Candidate[] {
  const frozen = context.state.clock?.rate === 0;
  const sideBySide: Candidate[] = [];
  let earliest: Candidate | undefined;
  let isOneRunning = false;
  for (const trigger of context.active) {
    for (const fire of currentFires(context, trigger)) {
      const isInOrder = frozen && fire.dueAt !== undefined;
      // An executor can take minutes, and would hold up everything behind it.
      if (isInOrder && isRunning(fire) && !actionAt(trigger, fire)?.executor) isOneRunning = true;
      if (!isReady(context, fire)) continue;
      if (!isInOrder) sideBySide.push({ trigger, fire });
      else if (!earliest || byDueTime({ trigger, fire }, earliest) < 0) earliest = { trigger, fire };
    }
  }
  return [...sideBySide.sort(byRegistration), ...(earliest && !isOneRunning ? [earliest] : [])];
}

const byRegistration = (a: Candidate, b: Candidate): number => a.trigger.plan.key - b.trigger.plan.key;

const byDueTime = (a: Candidate, b: Candidate): number =>
  (a.fire.dueAt as Micros) - (b.fire.dueAt as Micros) || byRegistration(a, b);
