import type { Micros } from '../time/instants.ts';
import { actionAt, advance, currentFires, isReady, isRunning } from './fires.ts';
import type { Ledger } from './ledger.ts';
import { catchUp, isDue } from './marks.ts';
import type { Fire, TriggerState } from './state.ts';

interface Candidate {
  trigger: TriggerState;
  fire: Fire;
}

/** Does everything that is possible at this instant without waiting for an action. */
export function flow(ledger: Ledger, capped: Set<TriggerState>): void {
  for (let moved = true; moved; ) {
    for (const trigger of ledger.timed) {
      if (isDue(ledger, trigger) && !capped.has(trigger) && catchUp(ledger, trigger)) capped.add(trigger);
    }
    const next = nextFires(ledger);
    for (const { trigger, fire } of next) advance(ledger, trigger, fire);
    moved = next.length > 0;
  }
}

/**
 * Triggers run side by side, in order of registration. But under a frozen clock, fires that time made due
 * go one at a time, earliest first, so that the same scenario always gives the same log.
 */
function nextFires(ledger: Ledger): Candidate[] {
  const frozen = ledger.state.clock?.rate === 0;
  const sideBySide: Candidate[] = [];
  let earliest: Candidate | undefined;
  let laneBusy = false;
  for (const trigger of ledger.active) {
    for (const fire of currentFires(ledger, trigger)) {
      const inLane = frozen && fire.dueAt !== undefined;
      // An executor can take minutes, and would hold up everything behind it.
      if (inLane && isRunning(fire) && !actionAt(trigger, fire)?.executor) laneBusy = true;
      if (!isReady(ledger, fire)) continue;
      if (!inLane) sideBySide.push({ trigger, fire });
      else if (!earliest || byDueTime({ trigger, fire }, earliest) < 0) earliest = { trigger, fire };
    }
  }
  return [...sideBySide.sort(byRegistration), ...(earliest && !laneBusy ? [earliest] : [])];
}

const byRegistration = (a: Candidate, b: Candidate): number => a.trigger.plan.key - b.trigger.plan.key;

const byDueTime = (a: Candidate, b: Candidate): number =>
  (a.fire.dueAt as Micros) - (b.fire.dueAt as Micros) || byRegistration(a, b);
