import { Command } from 'commander';
import type { Stagecue } from '../../client/index.ts';
import { UserError } from '../errors.ts';
import { keyOption, type RemoteOptions, remote, wholeNumber } from '../remote/command.ts';
import { EXIT } from '../remote/failures.ts';
import { gradeLines, settleLines } from '../remote/reports.ts';
import { fields, note, show, showTable } from '../remote/terminal.ts';

interface CreateOptions extends RemoteOptions {
  env: string;
  role?: string;
  ttl?: string;
  task?: string;
  key?: string;
}

async function create(cue: Stagecue, options: CreateOptions): Promise<void> {
  const { env, role, ttl, task, key } = options;
  const body = { role, task, ttl: ttl && /^[\d.]+$/.test(ttl) ? Number(ttl) : ttl };
  const rollout = await cue.env(env).createRollout(body, { idempotencyKey: key });
  const { id, url, sites, shared, prompt } = rollout;
  show(options, rollout, () =>
    fields({
      id,
      url,
      role,
      prompt,
      ...Object.fromEntries(Object.entries(sites).map(([app, at]) => [`site ${app}`, at])),
    }),
  );
  if (shared.length > 0) note(`Not isolated from other rollouts: ${shared.join(', ')}.`);
}

async function list(cue: Stagecue, options: RemoteOptions & { env?: string }): Promise<void> {
  const { envs } = await cue.call('listEnvs', { query: { parent: options.env } });
  const rollouts = envs.filter(({ parent }) => parent !== undefined);
  showTable(options, rollouts, 'No rollouts. Make one with `stagecue rollout create`.', {
    id: (row) => row.id,
    env: (row) => row.parent,
    role: (row) => row.role,
    url: (row) => row.url,
  });
}

async function settle(cue: Stagecue, options: RemoteOptions & { timeout?: number }, id: string): Promise<void> {
  const report = await cue.env(id).settle({ timeout_seconds: options.timeout });
  show(options, report, () => settleLines(report));
  if (!report.valid) process.exitCode = EXIT.badOutcome;
}

async function finish(cue: Stagecue, options: RemoteOptions & { answer?: string }, id: string): Promise<void> {
  const finished = await cue.env(id).finish({ answer: options.answer });
  show(options, finished, () => gradeLines(finished));
  if (finished.outcome && finished.outcome !== 'pass') process.exitCode = EXIT.badOutcome;
}

async function reset(cue: Stagecue, options: RemoteOptions, id: string): Promise<void> {
  const answer = await cue.env(id).reset();
  show(options, answer, () => [`Reset ${id}.`]);
  if (answer.not_restored.length > 0) note(`These cannot restore their data: ${answer.not_restored.join(', ')}.`);
}

async function remove(cue: Stagecue, options: RemoteOptions, ids: string[]): Promise<void> {
  const rollouts = [...new Set(ids)].map((id) => cue.env(id));
  // The same route deletes an env, and all its rollouts with it.
  for (const rollout of rollouts) {
    if (!(await rollout.get()).parent)
      throw new UserError(`'${rollout.id}' is an env, not a rollout; nothing was deleted`);
  }
  for (const rollout of rollouts) await rollout.delete();
  show(options, { ok: true }, () => rollouts.map(({ id }) => `Deleted ${id}.`));
}

export function rolloutCommand(): Command {
  const group = new Command('rollout').description('make, settle and reset isolated copies of an env');
  const sub = (name: string, description: string): Command => group.command(name).description(description);
  const ID = "a rollout's id, or an env's";
  remote(
    sub('create', 'make a rollout, and print its addresses')
      .option('-e, --env <id>', 'the env to copy', 'default')
      .option('--task <task>', 'start it as this task does')
      .option('--role <role>', 'the role of requests that claim none')
      .option('--ttl <time>', 'delete it once idle for this long: seconds, or such as PT2H (default: an hour)')
      .addOption(keyOption()),
    create,
  );
  remote(sub('list', 'list rollouts, oldest first').option('-e, --env <id>', 'only those of this env'), list);
  remote(
    sub('settle', 'wait until nothing is in flight, and report what changed (exits 3 if not valid)')
      .argument('<id>', ID)
      .option('--timeout <seconds>', 'how long to wait (default: 60)', wholeNumber),
    settle,
  );
  remote(
    sub('finish', 'close a rollout, grade it and keep its episode (exits 3 if it fails or is invalid)')
      .argument('<id>', "a rollout's id")
      .option('--answer <text>', "the agent's last words"),
    finish,
  );
  remote(sub('reset', 'return triggers, clock, permissions and site data to the start').argument('<id>', ID), reset);
  remote(sub('delete', 'delete rollouts').argument('<ids...>'), remove);
  return group;
}
