import { messageOf } from '../errors.ts';
import { readCard, type SiteCard } from './card.ts';
import { type Check, Skipped, type Subject, Warning } from './check.ts';
import { dataPlane } from './data.ts';
import { mcp } from './mcp.ts';
import { Probe } from './probe.ts';
import type { CheckResult, Report } from './report.ts';
import { forgedRole } from './roles.ts';
import { inRollout } from './rollout.ts';
import { anyHost, cookies, forwarded, health, reservedPaths } from './serving.ts';
import { sid, state } from './state.ts';
import { clock, frozenClock, universeNow } from './time.ts';

export interface CheckOptions {
  /** Counts warnings as failures. */
  strict?: boolean;
  /** The site's control token. */
  token?: string;
  /** The site's role key. An SDK site that has one, and no control token, gives no rollout without it. */
  roleKey?: string;
  /** The host name at which the site can reach this machine, `127.0.0.1` by default. */
  clockHost?: string;
  /** Seconds to wait for each answer, 30 by default. */
  timeout?: number;
  /** Told which file holds the site's data while a check changes it. */
  onBackup?(file: string): void;
}

// `state` goes before any check that reloads the data, which empties the diff. The last two judge earlier answers.
const CHECKS = [
  anyHost,
  health,
  reservedPaths,
  state,
  dataPlane,
  sid,
  forgedRole,
  mcp,
  clock,
  frozenClock,
  forwarded,
  cookies,
  universeNow,
];

async function runCheck(check: Check, subject: Subject): Promise<CheckResult> {
  const { name, required } = check;
  try {
    return {
      name,
      required,
      status: 'pass',
      detail: await (check.intrusive ? inRollout(check, subject) : check.run(subject)),
    };
  } catch (error) {
    const unmet = required && !(error instanceof Warning) ? 'fail' : 'warn';
    return { name, required, status: error instanceof Skipped ? 'skip' : unmet, detail: messageOf(error) };
  }
}

/** Checks any server against website/v1, over HTTP. */
export async function checkSite(url: string, options: CheckOptions = {}): Promise<Report> {
  const { strict, token, roleKey, onBackup, clockHost = '127.0.0.1', timeout = 30 } = options;
  const cardResult = (status: 'pass' | 'fail', detail: string): CheckResult => ({
    name: 'card',
    required: true,
    status,
    detail,
  });
  const base = /^https?:\/\//i.test(url) && URL.parse(url);
  if (!base) return { url, exitCode: 2, checks: [cardResult('fail', `${url} is not an http or https URL`)] };

  const probe = new Probe(base, timeout * 1000, token);
  let card: SiteCard;
  try {
    card = await readCard(probe);
  } catch (error) {
    const skipped = CHECKS.map(({ name, required }) => ({
      name,
      required,
      status: 'skip' as const,
      detail: 'it needs the card',
    }));
    return { url, exitCode: probe.seen.length > 0 ? 1 : 2, checks: [cardResult('fail', messageOf(error)), ...skipped] };
  }
  const checks = [cardResult('pass', `${card.name} declares website/v1`)];
  for (const check of CHECKS) checks.push(await runCheck(check, { probe, card, clockHost, roleKey, onBackup }));
  const failed = checks.some(({ status }) => status === 'fail' || (strict && status === 'warn'));
  return { url, exitCode: failed ? 1 : 0, checks };
}
