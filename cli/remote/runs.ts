import { type Command, Option } from 'commander';
import type { Automation, Run, RunView, Stagecue } from '../../client/index.ts';
import { UserError } from '../errors.ts';
import { keyOption, type RemoteOptions, wholeNumber } from './command.ts';
import { EXIT } from './failures.ts';
import { runLines } from './reports.ts';
import { fields, localTime, note, show, table } from './terminal.ts';

export interface StartOptions extends RemoteOptions {
  key?: string;
  wait?: boolean;
  timeout?: number;
}

/** People know an automation by its name, which need not be unique. */
export async function findAutomation(cue: Stagecue, nameOrId: string): Promise<Automation> {
  const [names, ids]: [string[], string[]] = [[], []];
  for await (const { id, name } of cue.automations()) {
    if (id === nameOrId) return cue.automation(id);
    if (name === nameOrId) ids.push(id);
    names.push(name);
  }
  if (ids.length > 1) throw new UserError(`${ids.length} automations have that name; give an id: ${ids.join(', ')}`);
  if (ids[0]) return cue.automation(ids[0]);
  const { suggestion } = await import('../../lib/issues.ts');
  throw new UserError(`there is no automation '${nameOrId}'${suggestion(nameOrId, names)}`);
}

export async function findRun(cue: Stagecue, nameOrId: string, numberOrId: string): Promise<Run> {
  const automation = await findAutomation(cue, nameOrId);
  if (!/^(\d{1,14}|latest)$/.test(numberOrId)) return automation.run(numberOrId);
  const from = numberOrId === 'latest' ? undefined : Number(numberOrId);
  const { value: run } = await automation.runs({ from }).next();
  if (run && run.number === (from ?? run.number)) return automation.run(run.id);
  throw new UserError(`'${nameOrId}' has ${from === undefined ? 'no runs yet' : `no run ${from}`}`);
}

export function waitText({ wait }: RunView): string | undefined {
  return wait ? `${wait.message}${wait.nextTryAt ? `; next try at ${localTime(wait.nextTryAt)}` : ''}` : undefined;
}

function followUpLines(run: RunView): string[] {
  const { calls, files, onFinish } = run;
  const facts = fields({
    waiting: waitText(run),
    calls: calls > 1 && calls,
    'result post':
      onFinish && `${onFinish.status}${onFinish.nextTryAt ? `; next try at ${localTime(onFinish.nextTryAt)}` : ''}`,
  });
  const attempts = (onFinish?.attempts ?? []).map(
    ({ at, status, error }) => `  ${localTime(at)}  ${error ?? `HTTP ${status}`}`,
  );
  const listed = table(files, '', {
    file: (file) => file.number,
    name: (file) => file.name,
    type: (file) => file.mediaType,
    bytes: (file) => file.bytes,
  });
  return [...(facts.length > 0 ? ['', ...facts, ...attempts] : []), ...(files.length > 0 ? ['', ...listed] : [])];
}

export async function showRun(run: Run, options: StartOptions): Promise<void> {
  const view = await (options.wait ? run.wait({ timeoutSeconds: options.timeout }) : run.get());
  show(options, view, () => [...runLines(view), ...followUpLines(view)]);
  if (!options.wait) return;
  if (!view.finishedAt) note(`The run is still ${view.status} after ${options.timeout} s, and goes on.`);
  if (view.status !== 'succeeded') process.exitCode = view.finishedAt ? EXIT.badOutcome : EXIT.unfinished;
}

export const timeoutOption = (): Option =>
  new Option('--timeout <seconds>', 'stop waiting after this long, and exit 4').argParser(wholeNumber);

export const startingRun = (command: Command): Command =>
  command
    .addOption(keyOption())
    .option('--wait', 'wait for its end, and exit 3 unless it succeeded')
    .addOption(timeoutOption().implies({ wait: true }));
