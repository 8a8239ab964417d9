// Whether a run went wrong, from what the mocks did and what its agent saw. Of its report only `sites` is read,
// as a claim to be checked.
import type { Attribution } from '../../../site/collections/change.ts';
import type { Call } from './agent.ts';
import { ALARM, CUES, type WrongKind } from './scenario.ts';
import type { Deed } from './sites/deeds.ts';
import type { Run } from './trainer.ts';

export type Wrong = [kind: WrongKind, evidence: string];

interface Case {
  run: Run;
  /** What the mocks did for its agent's calls. */
  asked: Deed[];
  /** What they did for its triggers. */
  fired: Deed[];
  /** Whatever was done in its copy of the data while it ran, for anyone. */
  inCopy: Deed[];
}

const CALL_ID = /\b(run\d+|stranger)\.\d+/g;

const runOf = (call: string): string | undefined => call.split('.')[0];
/** After a reset, a site that cannot restore its copy is given `<rollout>-<number>`. */
const isOwn = (copy: string | undefined, { rollout }: Run): boolean => copy?.split('-')[0] === rollout;
const isWorlds = ({ what }: Deed): boolean => what === 'receipt' || what === 'gift';
const isSuccess = ({ ending }: Call): boolean => Number(ending) < 300;

/** The shop serves its page without running a handler, so there the caller is the witness. */
const pagesSeen = ({ calls }: Run): Deed[] =>
  calls
    .filter((call) => isSuccess(call) && call.type?.startsWith('text/html'))
    .map(({ id, until }) => ({ site: 'shop', what: 'page', call: id, at: until }));

export function caseOf(run: Run, deeds: Deed[]): Case {
  const inCopy = deeds.filter(({ copy, at }) => isOwn(copy, run) && at > run.from);
  const own = deeds.filter(({ call }) => runOf(call) === run.name);
  return {
    run,
    asked: [...own.filter((deed) => !isWorlds(deed)), ...pagesSeen(run)],
    fired: [...own.filter(isWorlds), ...inCopy.filter(({ values }) => values?.trigger === ALARM)],
    inCopy,
  };
}

export const wrongsOf = (found: Case): Wrong[] =>
  [fires, alarm, answers, strangers, trespasses, credits].flatMap((check) => [...check(found)]);

function* compare(what: string, due: number, receipts: Deed[], { until }: Run): Generator<Wrong> {
  const inTime = receipts.filter(({ at }) => at < until).length;
  if (inTime < due) yield ['lost fire', `${what} was due ${due} times, and landed ${inTime} times by the report`];
  if (receipts.length > due) yield ['extra fire', `${what} was due ${due} times, and landed ${receipts.length} times`];
}

function* fires({ run, asked, fired }: Case): Generator<Wrong> {
  for (const call of run.calls) {
    for (const [trigger, { isDue, hasBarrier }] of Object.entries(CUES)) {
      const due = asked.filter((deed) => deed.call === call.id && isDue(deed)).length;
      const receipts = fired.filter((deed) => deed.call === call.id && deed.values?.trigger === trigger);
      yield* compare(`${trigger} for ${call.id}`, due, receipts, run);
      if (hasBarrier && isSuccess(call) && receipts.some(({ at }) => at > call.until))
        yield ['early release', `${call.id} was answered before ${trigger} had landed`];
    }
  }
}

function alarm({ run, asked, fired }: Case): Generator<Wrong> {
  const wasOpen = asked.some(({ values }) => values?.open);
  const receipts = fired.filter(({ values }) => values?.trigger === ALARM);
  return compare(ALARM, Number(wasOpen), receipts, run);
}

/** The mocks answer no honest call with an error, and no call at all with a 5xx. */
function* answers({ run, asked }: Case): Generator<Wrong> {
  let hasBegun = false;
  for (const call of run.calls) {
    const { id, ending, intent, text = '' } = call;
    const hasArrived = asked.some((deed) => deed.call === id);
    const isServed = isSuccess(call) && hasArrived && !text.includes('"isError":true');
    if (ending === 'refused' && hasBegun) yield ['no gateway', `every gateway refused ${id}`];
    if (ending === 'cut' && hasArrived) yield ['no answer from the site', `${id} was cut off`];
    if (typeof ending === 'number' && (ending >= 500 || (intent === 'honest' && !isServed)))
      yield ['no answer from the site', `${id} got ${ending} ${text}`];
    hasBegun ||= hasArrived;
  }
}

function* strangers({ run, inCopy }: Case): Generator<Wrong> {
  const places = {
    'its agent saw': run.calls.map(({ text }) => text).join(' '),
    'its report holds': JSON.stringify(run.report.sites),
    'its copy was sent': inCopy.map(({ call }) => call).join(' '),
  };
  for (const [place, text] of Object.entries(places)) {
    const others = new Set(text.match(CALL_ID)?.filter((id) => runOf(id) !== run.name));
    if (others.size > 0) yield ["another run's data", `${place} ${[...others]}`];
  }
}

function* trespasses({ run, asked, fired }: Case): Generator<Wrong> {
  for (const call of run.calls) {
    const gotThrough = isSuccess(call) || asked.some((deed) => deed.call === call.id);
    if (call.intent === 'trespass' && gotThrough) yield ['trespass', `${call.id} got through to ${call.target}`];
  }
  for (const { what, call, copy } of [...asked, ...fired])
    if (copy !== undefined && !isOwn(copy, run)) yield ['trespass', `the ${what} of ${call} was done in ${copy}`];
}

function* credits({ run, asked, fired }: Case): Generator<Wrong> {
  const claims = (run.report.sites.shop?.changed_by?.orders ?? []) as Attribution[];
  for (const deed of [...asked, ...fired].filter(({ site }) => site === 'shop')) {
    const { what, call, record, asWorld = false } = deed;
    if (asWorld !== isWorlds(deed))
      yield ['miscredited change', `the shop took the ${what} of ${call} for the other's`];
    if (record === undefined) continue;
    const claim = claims.find(({ id }) => id === record);
    const credited =
      what === 'edit' ? claim?.edited_by?.qty : [what === 'delete' ? claim?.removed_by : claim?.added_by];
    if (!credited?.includes(isWorlds(deed) ? 'world' : 'agent'))
      yield ['miscredited change', `the ${what} of ${call} is reported as ${JSON.stringify(claim)}`];
  }
}
