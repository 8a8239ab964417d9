import { Command } from 'commander';
import type { TaskCheck } from '../../api/episodes.ts';
import type { Stagecue } from '../../client/index.ts';
import { taskIds } from '../../tasks/ids.ts';
import { UserError } from '../errors.ts';
import { type RemoteOptions, remote, wholeNumber } from '../remote/command.ts';
import { EXIT } from '../remote/failures.ts';
import { print, show, showTable } from '../remote/terminal.ts';

type Options = RemoteOptions & { env: string };

async function list(cue: Stagecue, options: Options): Promise<void> {
  const { tasks } = await cue.call('listTasks', { id: options.env });
  showTable(options, tasks, 'No tasks. Add some under `tasks` in the config file.', {
    task: (row) => row.name,
    variants: (row) => row.variants || null,
    prompt: (row) => row.prompt.trim().split('\n')[0]?.slice(0, 100),
  });
}

async function check(cue: Stagecue, options: Options & { concurrency: number }, given: string[]): Promise<void> {
  const ids = taskIds((await cue.call('listTasks', { id: options.env })).tasks, given);
  if (ids.length === 0) throw new UserError(`env '${options.env}' has no tasks`);
  const results = new Map<string, TaskCheck>();
  const queue = ids.values();
  const work = async (): Promise<void> => {
    for (const task of queue) {
      const result = await cue.call('checkTask', { id: options.env, body: { task } });
      results.set(task, result);
      if (!options.json)
        print([
          `${result.faults.length > 0 ? 'BROKEN' : 'ok    '}  ${task}`,
          ...result.faults.map((fault) => `        - ${fault}`),
        ]);
    }
  };
  await Promise.all(Array.from({ length: Math.max(options.concurrency, 1) }, work));
  const all = ids.map((id) => results.get(id) as TaskCheck);
  const broken = all.filter(({ faults }) => faults.length > 0).length;
  const plays = all.reduce((sum, each) => sum + each.plays, 0);
  show(options, all, () => ['', `Tasks: ${all.length}. Broken: ${broken}. Rollouts played: ${plays}.`]);
  if (broken > 0) process.exitCode = EXIT.badOutcome;
}

export function taskCommand(): Command {
  const group = new Command('task').description("list an env's tasks, and test them");
  const sub = (name: string, description: string): Command =>
    group.command(name).description(description).option('-e, --env <id>', 'the env', 'default');
  remote(sub('list', 'list the tasks'), list);
  remote(
    sub('check', 'play tasks with no model, and say which are broken (exits 3 if any is)')
      .argument('[task...]', 'a name, or one variant such as rebook/3 (default: all)')
      .option('--concurrency <n>', 'how many tasks to play at once', wholeNumber, 4),
    check,
  );
  return group;
}
