import { suggestion } from '../../lib/issues.ts';
import { isChosen } from '../engine/detections.ts';
import type { Plan } from '../engine/journal.ts';
import { FINISHED } from '../engine/state.ts';
import { provokingLabel, shorten, whenLabel } from '../labels.ts';
import { sitesCheckedBy } from '../schema/checks.ts';
import type { Trigger } from '../schema/trigger.ts';
import { isCallWhen, type WhenOf } from '../schema/when.ts';
import type { Miss, TriggerProgress, Verdict } from '../shapes.ts';
import { formatWallTime } from '../time/instants.ts';
import { type Call, isWrite, provokingOf } from './calls.ts';
import type { Clause } from './clauses.ts';
import type { Watcher } from './matcher.ts';

export interface Sighting {
  call: Call;
  atMs: number;
}

export const MISSES_PER_TRIGGER = 3;
const MAX_TEXT = 300;

export type Failure = Omit<Miss, 'at' | 'call'>;

export const failureOf = (clause: Clause, call: Call): Failure => ({
  clause: clause.name,
  wanted: shorten(clause.wanted, MAX_TEXT),
  got: shorten(clause.got(call), MAX_TEXT),
  hint: clause.hint?.(call),
});

export const missOf = (failure: Failure, { call, atMs }: Sighting): Miss => ({
  at: formatWallTime(atMs),
  call: shorten(provokingLabel(provokingOf(call)), MAX_TEXT),
  ...failure,
});

/** A regex that runs out of time counts as failing. */
export function firstFailure(clauses: Clause[], call: Call): Clause | undefined {
  return clauses.find((clause) => {
    try {
      return !clause.test(call);
    } catch {
      return true;
    }
  });
}

export interface Surroundings {
  clockIsSet: boolean;
  hasWebsiteTriggers: boolean;
  hasWebsites: boolean;
  watchedRoles: string[];
  progressById: Map<string, TriggerProgress>;
}

const times = (count: number): string => (count === 1 ? 'once' : `${count} times`);

function explainTime({ after }: WhenOf<'time'>, progress: TriggerProgress, around: Surroundings): string {
  const anchor = after === undefined ? undefined : around.progressById.get(after);
  const isWaiting = after !== undefined && progress.next_mark === null;
  const causes = [
    isWaiting &&
      !anchor &&
      `Its anchor '${after}' is not a registered trigger${suggestion(after, [...around.progressById.keys()]) || '.'}`,
    !around.clockIsSet && 'The clock is not set, so no time trigger can fire: PUT /clock/set-time.',
  ].filter(Boolean);
  if (causes.length > 0) return causes.join(' ');
  if (!isWaiting || !anchor) return `Its next mark is ${progress.next_mark}.`;
  if (!FINISHED.includes(anchor.status)) return `It waits for its anchor '${after}' to fire.`;
  return anchor.status === 'fired'
    ? `Its anchor '${after}' fired before it was registered or while the clock was unset, and will not fire again.`
    : `Its anchor '${after}' is ${anchor.status}, and will not fire.`;
}

/** Why no call counts yet for a trigger with this `after`, if none does. */
function awaitedAnchor(after: string | undefined, { progressById }: Surroundings): string | undefined {
  const anchor = after === undefined ? undefined : progressById.get(after);
  if (after === undefined || anchor?.fire_count) return undefined;
  if (anchor) return `'after' names '${after}', which has not fired and is ${anchor.status}`;
  return `'after' names '${after}', which is not a registered trigger${suggestion(after, [...progressById.keys()])}`;
}

function explainArmed({ when }: Trigger, progress: TriggerProgress, around: Surroundings): string {
  if (when.type === 'time') return explainTime(when, progress, around);
  const awaited = awaitedAnchor(when.after, around);
  if (awaited) return `No call counts yet: ${awaited}${awaited.endsWith('?') ? '' : '.'}`;
  const roles = `the role ${(when.roles ?? around.watchedRoles).map((role) => `'${role}'`).join(' or ')}`;
  if (isCallWhen(when)) {
    const counted =
      progress.match_count === undefined
        ? ''
        : ` ${progress.match_count} have matched; 'nth' and 'probability' choose among them.`;
    return `It waits for ${whenLabel(when)} by ${roles}.${counted}`;
  }
  const blind =
    around.hasWebsites && !around.hasWebsiteTriggers && sitesCheckedBy(when.check).length === 0
      ? ' This env has no website trigger, so website writes do not re-check it: register one.'
      : '';
  return `Its check runs after each write by ${roles}, and at no other time.${blind}`;
}

/** A trigger's status, in words. */
export function explainStatus(trigger: Trigger, progress: TriggerProgress, around: Surroundings): string {
  const { status, fire_count, failure_count, pending, resumes_at } = progress;
  const failures = failure_count > 0 ? ` It failed ${times(failure_count)}; the firing log has the cause.` : '';
  const words = {
    armed: () =>
      `Armed${fire_count > 0 ? `, and has fired ${times(fire_count)}` : ''}. ${explainArmed(trigger, progress, around)}`,
    firing: () => (resumes_at ? `Firing: an action waits until ${resumes_at}.` : 'Firing now.'),
    queued: () => `Firing now, with ${pending} more queued.`,
    fired: () =>
      fire_count > 0
        ? `Fired ${times(fire_count)}, and will not fire again before a reset.`
        : "Its first mark was after 'until', so it never fired.",
    failed: () => 'Failed, and will not fire again before a reset.',
    cancelled: () => "Cancelled by a call that matched an 'unless'.",
  };
  return words[status]() + failures;
}

/** What a call would do to one trigger that watches calls. */
export function judge(
  watcher: Watcher,
  plan: Plan,
  progress: TriggerProgress,
  call: Call,
  around: Surroundings,
): Verdict {
  const { id } = plan;
  const nothing = (reason: string): Verdict => ({ id, would: 'nothing', reason });
  const clause = firstFailure(
    watcher.clauses.filter(({ stage }) => !(watcher.beforeCall && stage === 'status')),
    call,
  );
  if (clause) {
    const miss = missOf(failureOf(clause, call), { call, atMs: Date.now() });
    return { ...nothing(`${miss.clause} wanted ${miss.wanted} and got ${miss.got}`), miss };
  }
  if (progress.status !== 'armed' && !plan.repeat)
    return nothing(`the call matches, but the trigger is ${progress.status}`);
  if (watcher.cancels)
    return { id, would: 'cancel', reason: "the call matches 'unless', which counts once any anchor has begun to fire" };
  const awaited = awaitedAnchor(plan.after, around);
  if (awaited) return nothing(`the call matches, but ${awaited}`);
  const count = (progress.match_count ?? 0) + 1;
  if (!isChosen(plan, count))
    return nothing(`the call would be match ${count}, which 'nth' or 'probability' does not choose`);
  return { id, would: 'fire', reason: 'every clause matches' };
}

export function judgeStateTrigger(
  id: string,
  when: WhenOf<'state'>,
  { status }: TriggerProgress,
  call: Call,
  around: Surroundings,
): Verdict {
  const roles = when.roles ?? around.watchedRoles;
  const reason = [
    status !== 'armed' && `the trigger is ${status}`,
    awaitedAnchor(when.after, around),
    !isWrite(call) && 'only a write re-checks a state trigger',
    !roles.includes(call.role) && `role wanted ${roles.join(' or ')} and got ${call.role}`,
    call.source === 'website' &&
      !around.hasWebsiteTriggers &&
      !sitesCheckedBy(when.check).includes(call.app) &&
      'the env has no website trigger, and the check does not read this site',
  ].find(Boolean);
  return reason
    ? { id, would: 'nothing', reason }
    : { id, would: 'check', reason: 'it fires if its check then passes' };
}
