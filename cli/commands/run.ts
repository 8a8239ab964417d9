import { Command } from 'commander';
import type { Run, RunView, Stagecue } from '../../client/index.ts';
import { type RemoteOptions, remote, wholeNumber } from '../remote/command.ts';
import { durationOf, statusOf } from '../remote/reports.ts';
import { findAutomation, findRun, type StartOptions, showRun, startingRun, timeoutOption } from '../remote/runs.ts';
import { localTime, note, show, showTable } from '../remote/terminal.ts';

async function list(cue: Stagecue, options: RemoteOptions & { limit: number }, nameOrId: string): Promise<void> {
  const runs: RunView[] = [];
  for await (const run of (await findAutomation(cue, nameOrId)).runs()) {
    if (runs.length === options.limit) {
      note('There are older runs; raise --limit to see them.');
      break;
    }
    runs.push(run);
  }
  showTable(options, runs, 'No runs yet. `stagecue automation deliveries` lists calls that made none.', {
    run: (run) => run.number,
    status: statusOf,
    cause: (run) => (run.replayOf ? 'replay' : run.cause),
    created: (run) => localTime(run.createdAt),
    took: durationOf,
    error: (run) => run.error?.code,
  });
}

async function cancel(run: Run, options: RemoteOptions): Promise<void> {
  const view = await run.cancel();
  show(options, view, () => [`Run ${view.number} is ${view.finishedAt ? view.status : 'being cancelled'}.`]);
}

const replay = async (run: Run, options: StartOptions): Promise<void> =>
  showRun(await run.replay({ idempotencyKey: options.key }), options);

export function runCommand(): Command {
  const group = new Command('run').description("look at, wait for, cancel and replay automations' runs");
  const sub = (name: string, description: string): Command =>
    group.command(name).description(description).argument('<automation>', 'its name or id');
  const onRun = (command: Command, act: (run: Run, options: StartOptions) => Promise<void>, byDefault?: string) =>
    remote(
      command.argument(byDefault ? '[run]' : '<run>', 'its number or id, or `latest`', byDefault),
      async (cue, options, automation: string, run: string) => act(await findRun(cue, automation, run), options),
    );

  remote(sub('list', 'list runs, newest first').option('-n, --limit <count>', 'how many', wholeNumber, 20), list);
  onRun(sub('show', 'show a run and its result'), showRun, 'latest');
  onRun(
    sub('wait', 'wait for a run to end (exits 3 unless it succeeded)').addOption(timeoutOption()),
    (run, options) => showRun(run, { ...options, wait: true }),
    'latest',
  );
  onRun(sub('cancel', 'cancel a run'), cancel);
  onRun(startingRun(sub('replay', "start a new run with a run's payload")), replay);
  return group;
}
