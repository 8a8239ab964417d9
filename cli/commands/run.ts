import { writeFile } from 'node:fs/promises';
import { Command, Option } from 'commander';
import { RUN_STATUSES } from '../../api/automations/names.ts';
import type { Run, RunView, Stagecue } from '../../client/index.ts';
import { UserError } from '../errors.ts';
import { type RemoteOptions, remote, wholeNumber } from '../remote/command.ts';
import { durationOf, statusOf } from '../remote/reports.ts';
import {
  findAutomation,
  findRun,
  type StartOptions,
  showRun,
  startingRun,
  timeoutOption,
  waitText,
} from '../remote/runs.ts';
import { localTime, note, show, showTable } from '../remote/terminal.ts';

type ListOptions = RemoteOptions & { limit: number; status?: RunView['status'] };

async function list(cue: Stagecue, options: ListOptions, nameOrId: string): Promise<void> {
  const runs: RunView[] = [];
  for await (const run of (await findAutomation(cue, nameOrId)).runs({ status: options.status })) {
    if (runs.length === options.limit) {
      note('There are older runs; raise --limit to see them.');
      break;
    }
    runs.push(run);
  }
  const ifEmpty = options.status
    ? `No run is ${options.status}.`
    : 'No runs yet. `stagecue automation deliveries` lists calls that made none.';
  showTable(options, runs, ifEmpty, {
    run: (run) => run.number,
    status: statusOf,
    cause: (run) => (run.replayOf ? `replay of ${run.replayOfNumber ?? 'an old run'}` : run.cause),
    created: (run) => localTime(run.createdAt),
    took: durationOf,
    error: (run) => run.error?.code,
    waiting: waitText,
  });
}

async function cancel(run: Run, options: RemoteOptions): Promise<void> {
  const view = await run.cancel();
  show(options, view, () => [`Run ${view.number} is ${view.finishedAt ? view.status : 'being cancelled'}.`]);
}

const replay = async (run: Run, options: StartOptions): Promise<void> =>
  showRun(await run.replay({ idempotencyKey: options.key }), options);

async function saveFile(
  cue: Stagecue,
  options: RemoteOptions & { out: string },
  automation: string,
  run: string,
  file: number,
): Promise<void> {
  const content = await (await findRun(cue, automation, run)).file(file);
  await writeFile(options.out, content).catch(({ code }) => {
    throw new UserError(`cannot write ${options.out} (${code})`);
  });
  show(options, { path: options.out, bytes: content.length }, () => [
    `Wrote ${content.length} bytes to ${options.out}.`,
  ]);
}

export function runCommand(): Command {
  const group = new Command('run').description("look at, wait for, cancel and replay automations' runs");
  const sub = (name: string, description: string): Command =>
    group.command(name).description(description).argument('<automation>', 'its name or id');
  const onRun = (command: Command, act: (run: Run, options: StartOptions) => Promise<void>, byDefault?: string) =>
    remote(
      command.argument(byDefault ? '[run]' : '<run>', 'its number or id, or `latest`', byDefault),
      async (cue, options, automation: string, run: string) => act(await findRun(cue, automation, run), options),
    );

  remote(
    sub('list', 'list runs, newest first')
      .option('-n, --limit <count>', 'how many', wholeNumber, 20)
      .addOption(new Option('--status <status>', 'only these').choices(RUN_STATUSES)),
    list,
  );
  onRun(sub('show', 'show a run and its result'), showRun, 'latest');
  onRun(
    sub('wait', 'wait for a run to end (exits 3 unless it succeeded)').addOption(timeoutOption()),
    (run, options) => showRun(run, { ...options, wait: true }),
    'latest',
  );
  remote(
    sub('file', "save a file that a run's agent gave")
      .argument('<run>', 'its number or id, or `latest`')
      .argument('<file>', 'its number, as `run show` lists it', wholeNumber)
      .requiredOption('-o, --out <path>', 'where to write it'),
    saveFile,
  );
  onRun(sub('cancel', 'cancel a run'), cancel);
  onRun(startingRun(sub('replay', "start a new run with a run's payload")), replay);
  return group;
}
