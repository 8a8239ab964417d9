import { hash } from 'node:crypto';
import { pythonLength } from '../../lib/python.ts';
import type { StepProgress } from '../../store/envs/intents.ts';
import { CHECK_INDEX, type Details, type StepEvent, type StepResult } from '../../triggers/engine/journal.ts';
import { shorten } from '../../triggers/labels.ts';
import type { Action } from '../../triggers/schema/actions.ts';
import type { Check } from '../../triggers/schema/checks.ts';
import type { WhenOf } from '../../triggers/schema/when.ts';
import { isLasting, runCheck } from './check.ts';
import { ActionSender, type Ending, reasonOf } from './deliver.ts';
import { prepare } from './kinds/index.ts';
import type { Prepared, StepContext } from './kinds/kind.ts';
import { type Shortfall, Verify } from './verify.ts';

export interface Performed extends StepResult {
  details: Details;
}

const MAX_DETAIL_LENGTH = 300;
const NO_CHANGELOG = { changelog_id_before: null, changelog_id_after: null };

/** Never rejects. `inherited` is the progress of a worker that died holding the step. */
export function perform(context: StepContext, inherited?: StepProgress): Promise<Performed> {
  return context.step.index === CHECK_INDEX ? performCheck(context) : performAction(context, inherited);
}

async function performCheck(context: StepContext): Promise<Performed> {
  try {
    const passed = await runCheck(context, (context.trigger.when as WhenOf<'state'>).check);
    return { result: passed ? 'ok' : 'refused', events: [], details: {} };
  } catch (error) {
    const detail = shorten(reasonOf(error, context), MAX_DETAIL_LENGTH);
    return {
      result: isLasting(error) ? 'refused' : 'unavailable',
      events: ['eval_error'],
      details: { eval_error: { detail } },
    };
  }
}

async function performAction(context: StepContext, inherited?: StepProgress): Promise<Performed> {
  const action = context.trigger.actions[context.step.index] as Action;
  const role = action.type === 'tool' || action.type === 'http' ? action.as : undefined;
  const condition = (check?: Check) => check && (() => runCheck(context, check, role));
  let prepared: Prepared;
  try {
    prepared = prepare(action, context);
  } catch (error) {
    const about = action.type === 'tool' ? { tool: action.tool } : {};
    // Its `if` may be there to guard the very value that is missing.
    const isDue = await condition(action.if)?.().catch(() => true);
    const ending: Ending =
      isDue === false
        ? { result: 'ok', isSkipped: true, verifies: [] }
        : { result: 'refused', reason: reasonOf(error, context), verifies: [] };
    return report(context, { detail: {}, about }, ending);
  }
  const check = action.type === 'notify' ? undefined : action.verify;
  const verify = check && new Verify(context, check, role);
  const sender = new ActionSender(context, prepared, verify?.passes, condition(action.if));
  const ending = await (inherited ? sender.recover(inherited) : sender.deliver());
  return report(context, prepared, ending, verify?.shortfall);
}

function report(
  context: StepContext,
  action: Pick<Prepared, 'detail' | 'about' | 'traced'>,
  ending: Ending,
  shortfall?: Shortfall,
): Performed {
  const { result, reason, status, text = '', verifies, canResume } = ending;
  if (ending.isSkipped)
    return { result, events: ['action_skipped'], details: { action_skipped: { detail: action.about ?? {} } } };
  const events: StepEvent[] = verifies.map((passed) => (passed ? 'verify_ok' : 'verify_failed'));
  const details: Details = shortfall && verifies.includes(false) ? { verify_failed: shortfall } : {};
  if (result === 'ok') {
    events.push('action_ok');
    details.action_ok = { ...NO_CHANGELOG, detail: action.detail, status };
  } else if (result === 'unverified') {
    const why = reason ? { detail: shorten(reason, MAX_DETAIL_LENGTH) } : shortfall;
    // An action that was answered well and then failed its verify has no line of its own.
    const sent = ending.isUnsent || verifies.length > 1 ? undefined : { ...action.detail, status };
    details.verify_failed = { ...why, sent };
    if (verifies.length > 1) {
      events.push('action_failed');
      details.action_failed = { detail: 'verification failed after retry', ...action.about };
    }
  } else {
    events.push('action_failed');
    const detail = [reason, context.isSecret ? '' : text].filter(Boolean).join(': ');
    details.action_failed = { detail: shorten(detail, MAX_DETAIL_LENGTH), ...action.about, status };
  }
  if (action.traced) {
    const digest = { result_len: pythonLength(text), result_sha256: hash('sha256', text).slice(0, 16) };
    details[action.traced.kind] = {
      ...action.traced.fields,
      ok: result === 'ok' || result === 'unverified',
      status,
      ...digest,
      ...NO_CHANGELOG,
    };
  }
  return {
    result,
    canResume,
    status: result === 'ok' ? undefined : status,
    events,
    traced: action.traced?.kind,
    details,
  };
}
