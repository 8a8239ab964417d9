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
const CHECKS: Check[] = [
  { name: 'any_host', run: anyHost, required: true },
  { name: 'health', run: health, required: true },
  { name: 'reserved_paths', run: reservedPaths, required: true },
  { name: 'state', run: state, required: false },
  { name: 'data_plane', run: dataPlane, required: true, intrusive: true },
  { name: 'sid', run: sid, required: false, intrusive: true },
  { name: 'forged_role', run: forgedRole, required: true, intrusive: true, keyless: true },
  { name: 'mcp', run: mcp, required: true },
  { name: 'clock', run: clock, required: false, intrusive: true },
  { name: 'frozen_clock', run: frozenClock, required: false, intrusive: true },
  { name: 'forwarded', run: forwarded, required: false },
  { name: 'cookies', run: cookies, required: false },
  { name: 'universe_now', run: universeNow, required: false },
];

const CARD = { name: 'card', required: true };

function resultOf({ name, required }: typeof CARD, status: CheckResult['status'], detail: string): CheckResult {
  return { name, required, status, detail };
}

async function runCheck(check: Check, subject: Subject): Promise<CheckResult> {
  try {
    return resultOf(check, 'pass', await (check.intrusive ? inRollout(check, subject) : check.run(subject)));
  } catch (error) {
    const unmet = check.required && !(error instanceof Warning) ? 'fail' : 'warn';
    return resultOf(check, error instanceof Skipped ? 'skip' : unmet, messageOf(error));
  }
}

/** Checks any server against website/v1, over HTTP. */
export async function checkSite(url: string, options: CheckOptions = {}): Promise<Report> {
  const { strict, token, roleKey, onBackup, clockHost = '127.0.0.1', timeout = 30 } = options;
  const base = /^https?:\/\//i.test(url) && URL.parse(url);
  if (!base) return { url, exitCode: 2, checks: [resultOf(CARD, 'fail', `${url} is not an http or https URL`)] };

  const probe = new Probe(base, timeout * 1000, token);
  let card: SiteCard;
  try {
    card = await readCard(probe);
  } catch (error) {
    const skipped = CHECKS.map((check) => resultOf(check, 'skip', 'it needs the card'));
    const checks = [resultOf(CARD, 'fail', messageOf(error)), ...skipped];
    return { url, exitCode: probe.seen.length > 0 ? 1 : 2, checks };
  }
  const checks = [resultOf(CARD, 'pass', `${card.name} declares website/v1`)];
  for (const check of CHECKS) checks.push(await runCheck(check, { probe, card, clockHost, roleKey, onBackup }));
  const failed = checks.some(({ status }) => status === 'fail' || (strict && status === 'warn'));
  return { url, exitCode: failed ? 1 : 0, checks };
}
