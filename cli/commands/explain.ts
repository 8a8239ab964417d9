import { Command, InvalidArgumentError, Option } from 'commander';
import type { Body, Explanation, Stagecue } from '../../client/index.ts';
import { fireLabel } from '../../triggers/labels.ts';
import { UserError } from '../errors.ts';
import { envOption, jsonValue, type RemoteOptions, remote, wholeNumber } from '../remote/command.ts';
import { EXIT } from '../remote/failures.ts';
import { localTime, show } from '../remote/terminal.ts';

type Described = Body<'test'>;
type Miss = Explanation['near_misses'][number];

interface ExplainOptions
  extends RemoteOptions,
    Pick<Described, 'tool' | 'role' | 'status' | 'args' | 'result' | 'headers'> {
  env: string;
  error?: boolean;
  request?: Pick<Described, 'method' | 'app' | 'path'>;
}

function parseRequest(text: string): ExplainOptions['request'] {
  const [, method, app, path] = /^(?:(\w+)\s+)?([\w-]+)\s+(\/.*)$/.exec(text.trim()) ?? [];
  if (!app) throw new InvalidArgumentError('It must be a method, a site and a path, such as "GET shop /orders".');
  return { method, app, path };
}

const missLines = ({ clause, wanted, got, hint }: Miss): string[] => [
  `    ${clause}: wanted ${wanted}, got ${got}`,
  ...(hint ? [`    ${hint}`] : []),
];

const explanationLines = ({ id, label, actions, explanation, near_misses }: Explanation): string[] => [
  fireLabel(id, label, actions),
  `  ${explanation}`,
  ...near_misses.flatMap((miss) => [`  Near miss at ${localTime(miss.at)}: ${miss.call}`, ...missLines(miss)]),
];

async function explain(cue: Stagecue, options: ExplainOptions, triggerId?: string): Promise<void> {
  const env = cue.env(options.env);
  const { request, tool, role, status, args, result, headers, error } = options;
  const isWanted = ({ id }: { id: string }): boolean => id === (triggerId ?? id);
  if (triggerId !== undefined) {
    const [{ triggers }, { suggestion }] = await Promise.all([env.get(), import('../../lib/issues.ts')]);
    if (!triggers.includes(triggerId))
      throw new UserError(`'${env.id}' has no trigger '${triggerId}'${suggestion(triggerId, triggers)}`);
  }

  if (!request && tool === undefined) {
    if ([role, status, args, result, headers, error].some((given) => given !== undefined))
      throw new UserError(
        '--role, --status, --args, --result, --headers and --error describe a call; add --request or --tool',
      );
    const triggers = (await env.triggers.explain()).triggers.filter(isWanted);
    return show(options, { triggers }, () =>
      triggers.length > 0
        ? triggers.flatMap((trigger) => ['', ...explanationLines(trigger)]).slice(1)
        : [`'${env.id}' has no triggers.`],
    );
  }

  const answer = await env.triggers.test({ ...request, tool, role, status, args, result, headers, is_error: error });
  const triggers = answer.triggers.filter(isWanted);
  const isIdle = triggers.every(({ would }) => would === 'nothing');
  show(options, { ...answer, triggers }, () => [
    `${answer.call}${isIdle ? ' would set nothing off' : ''}`,
    ...triggers.flatMap(({ id, would, reason, miss }) => [
      `  ${id} would ${would === 'nothing' ? 'do nothing' : would}: ${reason}`,
      ...(miss?.hint && !reason.includes(miss.hint) ? [`    ${miss.hint}`] : []),
    ]),
  ]);
  if (isIdle) process.exitCode = EXIT.badOutcome;
}

export const explainCommand = (): Command =>
  remote(
    new Command('explain')
      .description("say why triggers have or haven't fired, or what a call would fire")
      .argument('[trigger]', 'only this one')
      .addOption(envOption())
      .option('--request <call>', 'try a request, such as "GET shop /orders" (exits 3 if nothing reacts)', parseRequest)
      .addOption(new Option('--tool <name>', 'try a tool call, likewise').conflicts('request'))
      .option('--role <role>', "the call's role")
      .option('--status <code>', "the request's status (default: 200)", wholeNumber)
      .option('--headers <json>', "the request's headers", jsonValue)
      .option('--error', 'the tool call fails')
      .option('--args <json>', "the call's arguments or body", jsonValue)
      .option('--result <json>', "the call's result", jsonValue),
    explain,
  );
