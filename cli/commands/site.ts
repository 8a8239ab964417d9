import { Command, InvalidArgumentError, Option } from 'commander';
import type { CheckOptions } from '../../site/check/check-site.ts';
import { formatReport } from '../../site/check/report.ts';

const MAX_TIMEOUT_SECONDS = 3600;

function parseSeconds(text: string): number {
  const seconds = Number(text);
  if (seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS) return seconds;
  throw new InvalidArgumentError(`It must be a number of seconds above 0, and at most ${MAX_TIMEOUT_SECONDS}.`);
}

async function check(url: string, { json, ...options }: CheckOptions & { json?: boolean }): Promise<void> {
  const { checkSite } = await import('../../site/check/check-site.ts');
  const onBackup = (file: string): void => console.error(`Until the site's data is put back, ${file} holds it.`);
  const report = await checkSite(url, { ...options, onBackup });
  console.log(json ? JSON.stringify(report, null, 2) : formatReport(report));
  process.exitCode = report.exitCode;
}

export function siteCommand(): Command {
  const site = new Command('site').description('work with synthetic websites');
  site
    .command('check')
    .description('check a running site against website/v1 (exits 0: conforms, 1: does not, 2: unreachable)')
    .argument('<url>', "the site's root")
    .option('--strict', 'count warnings as failures')
    .option('--json', 'print the report as JSON')
    .addOption(new Option('--token <token>', "the site's control token").env('AGENTENV_CONTROL_TOKEN'))
    .addOption(
      new Option('--role-key <key>', "the site's role key, if it has no control token").env('WEBSITE_ROLE_KEY'),
    )
    .option('--clock-host <host>', 'the host name at which the site can reach this machine (default: 127.0.0.1)')
    .option('--timeout <seconds>', 'how long to wait for each answer (default: 30)', parseSeconds)
    .action(check);
  return site;
}
