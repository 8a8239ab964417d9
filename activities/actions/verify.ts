import { isObject } from '../../lib/issues.ts';
import { unspelt } from '../../lib/python.ts';
import { predicateLabel, shorten } from '../../triggers/labels.ts';
import { hideSecrets } from '../../triggers/redaction.ts';
import type { Check } from '../../triggers/schema/checks.ts';
import { type LastRead, readCheck } from './check.ts';
import type { StepContext } from './kinds/kind.ts';

/** Why a verify did not pass, for the firing log. */
export interface Shortfall {
  check: string;
  wanted: string;
  got: string;
}

const MAX_TEXT = 200;
/** As long as a status or a name. A longer text may hold a request's value in a form that we would not recognise. */
const MAX_PLAIN_VALUE = 40;

const scalarsIn = (value: unknown): string[] =>
  isObject(value) || Array.isArray(value) ? Object.values(value).flatMap(scalarsIn) : [String(value)];

function mayEchoRequest({ isSecret, values }: StepContext, value: unknown): boolean {
  if (!isSecret) return false;
  const text = String(value);
  if (typeof value === 'object' || text.length > MAX_PLAIN_VALUE) return true;
  const given = scalarsIn(values);
  return given.some((each) => each.toLowerCase().includes(text.toLowerCase())) || hideSecrets(text, given) !== text;
}

function gotLabel(context: StepContext, { answer, value }: LastRead): string {
  if (answer.result !== 'ok') return `no value, as ${answer.reason}`;
  if (value === null || value === undefined) return 'nothing';
  if (mayEchoRequest(context, unspelt(value))) return 'a value that is hidden, as it may come from the request';
  return hideSecrets(JSON.stringify(unspelt(value)), answer.secrets ?? []);
}

function checkLabel({ step: { tool, http, select, extract } }: LastRead): string {
  const call = tool ?? `${http?.method ?? 'GET'} ${http?.app} ${http?.path.split('?')[0]}`;
  const parts = [extract, select].flatMap((part) => (part === undefined ? [] : JSON.stringify(part)));
  return [...parts, call].join(' in ');
}

/** An action's verify, which remembers why it last did not pass. */
export class Verify {
  shortfall: Shortfall | undefined;

  constructor(
    private readonly context: StepContext,
    private readonly check: Check,
    private readonly role: string | undefined,
  ) {}

  readonly passes = async (): Promise<boolean> => {
    const { passed, last } = await readCheck(this.context, this.check, this.role);
    if (passed) return true;
    this.shortfall = {
      check: shorten(checkLabel(last), MAX_TEXT),
      wanted: shorten(predicateLabel(last.step.predicate ?? { exists: true }), MAX_TEXT),
      got: shorten(gotLabel(this.context, last), MAX_TEXT),
    };
    return false;
  };
}
