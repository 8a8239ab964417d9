import { Command, InvalidArgumentError } from 'commander';
import { percent } from '../../api/verdicts.ts';
import type { Body, EvaluationResults, Stagecue } from '../../client/index.ts';
import { keyOption, type RemoteOptions, remote, wholeNumber } from '../remote/command.ts';
import { progressOf, resultLines } from '../remote/evaluations.ts';
import { EXIT, Failure } from '../remote/failures.ts';
import { timeoutOption } from '../remote/runs.ts';
import { localTime, note, show, showTable } from '../remote/terminal.ts';

interface WaitOptions extends RemoteOptions {
  minPassRate?: number;
  maxInvalid: number;
  timeout?: number;
}

type StartOptions = WaitOptions & Body<'createEvaluation'> & { key?: string };

/** A mean of fractions can land just under the threshold that it equals. */
const ROUNDING = 1e-9;

function share(text: string): number {
  if (/^(0?\.\d+|0|1(\.0+)?)$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a number from 0 to 1, such as 0.8.');
}

/** Invalid attempts are no failures, but a rate that leaves them out must not pass unnoticed either. */
function requireVerdict(
  { evaluation, statistics }: EvaluationResults,
  { minPassRate = 0, maxInvalid }: WaitOptions,
): void {
  const { status, counts } = evaluation;
  const { passRate } = statistics;
  if (status === 'running') throw new Failure('The time is up, and the evaluation goes on.', EXIT.unfinished);
  if (counts.cancelled > 0) throw new Failure('The evaluation was cancelled.', EXIT.unfinished);
  if (passRate === null) throw new Failure('No attempt is valid.', EXIT.unfinished);
  if (counts.invalid > maxInvalid)
    throw new Failure(`Invalid attempts: ${counts.invalid}. --max-invalid allows ${maxInvalid}.`, EXIT.unfinished);
  if (passRate < minPassRate - ROUNDING)
    throw new Failure(`The pass rate, ${percent(passRate)}, is under ${percent(minPassRate)}.`, EXIT.badOutcome);
}

async function wait(cue: Stagecue, options: WaitOptions, id: string): Promise<void> {
  let last = '';
  const noteIfNew = (line: string): void => {
    if (line !== last) note(line);
    last = line;
  };
  const results = await cue.waitForEvaluation(id, {
    timeoutSeconds: options.timeout,
    onProgress: (evaluation) => noteIfNew(progressOf(evaluation)),
    onOutage: () => noteIfNew(`Waiting for ${cue.url} to come back.`),
  });
  show(options, results, () => ['', ...resultLines(results)]);
  requireVerdict(results, options);
}

async function start(cue: Stagecue, options: StartOptions, tasks: string[]): Promise<void> {
  const { agent, env, attempts, retries, concurrency, key } = options;
  const body = { agent, env, tasks, attempts, retries, concurrency };
  const { id } = await cue.createEvaluation(body, { idempotencyKey: key });
  note(`Evaluation ${id} goes on if you press Ctrl-C.`);
  note('`stagecue evaluation wait` attaches again, and `stagecue evaluation cancel <id>` stops it.');
  await wait(cue, options, id);
}

async function list(cue: Stagecue, options: RemoteOptions & { limit: number }): Promise<void> {
  const { evaluations, next } = await cue.call('listEvaluations', { query: { limit: options.limit } });
  if (next) note('There are older evaluations; raise --limit to see them.');
  showTable(options, evaluations, 'No evaluations yet. Start one with `stagecue eval`.', {
    id: (row) => row.id,
    agent: (row) => row.agent,
    status: (row) => row.status,
    created: (row) => localTime(row.createdAt),
    attempts: progressOf,
  });
}

async function idOf(cue: Stagecue, given: string): Promise<string> {
  if (given !== 'latest') return given;
  const [latest] = (await cue.call('listEvaluations', { query: { limit: 1 } })).evaluations;
  if (!latest) throw new Failure('there are no evaluations yet', EXIT.refused);
  return latest.id;
}

const waiting = (command: Command): Command =>
  command
    .option('--min-pass-rate <share>', 'exit 3 if the pass rate is under this, from 0 to 1', share)
    .option('--max-invalid <n>', 'exit 4 if more attempts than this stay invalid', wholeNumber, 0)
    .addOption(timeoutOption());

export function evalCommand(): Command {
  const command = new Command('eval')
    .description('run an agent on tasks, and print how well it does')
    .argument('[task...]', 'a name, or one variant such as rebook/3 (default: all)')
    .requiredOption('--agent <name>', 'an agent named in the config file')
    .option('-e, --env <id>', 'the env', 'default')
    .option('--attempts <k>', 'how many attempts at each task (default: 1)', wholeNumber)
    .option('--retries <n>', 'how often an invalid attempt is run again (default: 2)', wholeNumber)
    .option('--concurrency <n>', 'how many attempts run at once (default: 4)', wholeNumber)
    .addOption(keyOption());
  return remote(waiting(command), start);
}

export function evaluationCommand(): Command {
  const group = new Command('evaluation').description('list, attach to and cancel what `stagecue eval` started');
  const sub = (name: string, description: string): Command => group.command(name).description(description);
  const onOne = (command: Command, act: typeof wait, byDefault?: string): Command =>
    remote(
      command.argument(byDefault ? '[evaluation]' : '<evaluation>', 'its id, or `latest`', byDefault),
      async (cue, options: WaitOptions, given: string) => act(cue, options, await idOf(cue, given)),
    );

  remote(sub('list', 'list them, newest first').option('-n, --limit <count>', 'how many', wholeNumber, 20), list);
  onOne(
    sub('show', 'show its results so far'),
    async (cue, options, id) => {
      const results = await cue.call('evaluationResults', { id });
      show(options, results, () => resultLines(results));
    },
    'latest',
  );
  onOne(waiting(sub('wait', 'attach to it, and end as `stagecue eval` does')), wait, 'latest');
  onOne(sub('cancel', 'cancel the attempts that have not ended'), async (cue, options, id) => {
    const { evaluation } = await cue.call('cancelEvaluation', { id });
    show(options, evaluation, () => [`${id} is ${evaluation.finishedAt ? evaluation.status : 'being cancelled'}.`]);
  });
  onOne(sub('delete', 'stop it and delete it; its episodes stay'), async (cue, options, id) => {
    await cue.call('deleteEvaluation', { id });
    show(options, { ok: true }, () => [`Deleted ${id}.`]);
  });
  return group;
}
