import { readFile } from 'node:fs/promises';
import { text as readText } from 'node:stream/consumers';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { Answer, Automation, AutomationView, Body, Stagecue } from '../../client/index.ts';
import { webhookCurl } from '../../lib/shell.ts';
import { UserError } from '../errors.ts';
import { jsonValue, type RemoteOptions, remote, wholeNumber } from '../remote/command.ts';
import { EXIT } from '../remote/failures.ts';
import { findAutomation, type StartOptions, showRun, startingRun } from '../remote/runs.ts';
import { fields, localTime, quoted, show, showTable } from '../remote/terminal.ts';

type Change = Body<'updateAutomation'>;

interface SettingOptions extends RemoteOptions, Change {
  cron?: string;
  timezone?: string;
  signingSecret?: string;
}

interface SampleOptions extends RemoteOptions {
  body?: string;
  bodyFile?: string;
  header?: Record<string, string>;
}

function triggerLabel({ trigger }: AutomationView): string {
  if (trigger.type === 'schedule') return `${trigger.cron} (${trigger.timezone})`;
  if (trigger.type === 'github') return `github ${trigger.event} in ${trigger.repo}`;
  return `webhook${trigger.sender ? ` from ${trigger.sender}` : ''}${trigger.filter ? ', filtered' : ''}`;
}

const stateOf = ({ paused }: AutomationView): string => (paused ? 'paused' : 'active');

function automationLines(automation: AutomationView): string[] {
  const { name, id, agent, env, task, limits, waiting, webhookUrl, managed, prompt } = automation;
  const { trigger, onFinish, nextRuns, refused, failure } = automation;
  const group = trigger.type !== 'schedule' && trigger.group;
  return [
    ...fields({
      name,
      id,
      state: stateOf(automation),
      trigger: triggerLabel(automation),
      schedule: automation.scheduleInWords,
      'next runs': nextRuns.map(localTime).join(', '),
      group: group && `by ${group.by}, within ${group.window}`,
      address: webhookUrl,
      agent,
      env,
      task,
      limits: `${limits.concurrency} at once, ${limits.perHour} an hour, ${limits.backlog} waiting`,
      waiting,
      'results to': onFinish && `${onFinish.url}${onFinish.events ? ` (${onFinish.events.join(', ')})` : ''}`,
      'runs kept': `${automation.keepDays} days`,
      refused: refused && `${refused.count}, last at ${localTime(refused.lastAt)}: ${refused.lastCause}`,
      failure: failure && `${localTime(failure.at)} ${failure.message}`,
      'defined in': managed && 'the config file',
    }),
    ...automation.warnings.flatMap((warning) => ['', warning]),
    ...(prompt ? ['', 'Prompt:', ...quoted(prompt)] : []),
  ];
}

function showSaved(options: RemoteOptions, saved: Answer<'createAutomation'>): void {
  const { automation, webhookSecret: secret } = saved;
  const { trigger, webhookUrl } = automation;
  const takesBearer = secret && webhookUrl && trigger.type === 'webhook' && !trigger.sender;
  show(options, saved, () => [
    ...automationLines(automation),
    ...(secret ? ['', 'Secret, shown only this once:', `  ${secret}`] : []),
    ...(trigger.type === 'github' && !secret
      ? ['', "It shares its address and secret with the account's other GitHub automations."]
      : []),
    ...(takesBearer ? ['', 'Start a run:', `  ${webhookCurl(webhookUrl, secret)}`] : []),
  ]);
}

/** The API replaces a trigger whole, so an option for one part of it keeps the rest of `current`. */
function triggerOf(options: SettingOptions, current?: Change['trigger']): Change['trigger'] {
  const { trigger, cron, timezone, signingSecret } = options;
  let changed = trigger;
  if (cron !== undefined || timezone !== undefined) {
    const base = trigger ?? current;
    const kept = base?.type === 'schedule' ? base : undefined;
    const line = cron ?? kept?.cron;
    if (line === undefined) throw new UserError('--timezone needs --cron');
    changed = { type: 'schedule', cron: line, timezone: timezone ?? kept?.timezone };
  }
  if (signingSecret === undefined) return changed;
  const signed = changed ?? current;
  if (signed?.type !== 'webhook') throw new UserError('--signing-secret needs a webhook trigger with a sender');
  return { ...signed, signingSecret };
}

function settingsOf(options: SettingOptions, current?: Change['trigger']): Change {
  const { url, data, json, cron, timezone, signingSecret, ...settings } = options;
  return { ...settings, trigger: triggerOf(options, current) };
}

async function update(automation: Automation, options: SettingOptions): Promise<void> {
  // Commander gives false for --no-env and its like.
  const cleared = (['env', 'task', 'onFinish'] as const).filter((key) => (options[key] as unknown) === false);
  const change = settingsOf(options, (await automation.get()).trigger);
  showSaved(options, await automation.update({ ...change, ...Object.fromEntries(cleared.map((key) => [key, null])) }));
}

const withSettings = (command: Command, isNew: boolean): Command =>
  command
    .addOption(new Option('--agent <name>', 'an agent named in the config file').makeOptionMandatory(isNew))
    .option('--prompt <text>', 'what the agent is to do (required unless there is a task)')
    .addOption(new Option('--cron <expression>', 'run on a schedule, not on a webhook').conflicts('trigger'))
    .option('--timezone <zone>', "the schedule's time zone (default: the one that it has, else UTC)")
    .option('--trigger <json>', 'any trigger, such as {"type":"webhook","sender":"github"}', jsonValue)
    .option('--signing-secret <secret>', 'the secret that the sender issued')
    .option('--on-finish <json>', 'post results, as with {"url":"https://…","events":["failed"]}', jsonValue)
    .option('--keep-days <days>', 'how long finished runs are kept (default: 90)', wholeNumber)
    .option('--limits <json>', 'such as {"concurrency":2,"perHour":50}', jsonValue)
    .option('--env <id>', 'give each run a fresh rollout of this env')
    .option('--task <name>', "have each run attempt this task of the env's, and grade it")
    .option('--share-result', "let the webhook's secret read results");

async function create(cue: Stagecue, options: SettingOptions, name: string): Promise<void> {
  const { trigger = { type: 'webhook' }, ...settings } = settingsOf({ ...options, name });
  showSaved(options, await cue.createAutomation({ ...settings, trigger } as Body<'createAutomation'>));
}

async function list(cue: Stagecue, options: RemoteOptions): Promise<void> {
  const automations: AutomationView[] = [];
  for await (const automation of cue.automations()) automations.push(automation);
  showTable(
    options,
    automations,
    'No automations yet. Add one to the config file, or with `stagecue automation create`.',
    {
      name: (row) => row.name,
      state: stateOf,
      trigger: triggerLabel,
      agent: (row) => row.agent,
      waiting: (row) => row.waiting,
      failure: (row) => row.failure && localTime(row.failure.at),
      id: (row) => row.id,
    },
  );
}

async function deliveries(automation: Automation, options: RemoteOptions): Promise<void> {
  const rows = await automation.deliveries();
  showTable(options, rows, 'No recent call was turned away.', {
    at: (row) => localTime(row.at),
    reason: (row) => row.reason,
    bytes: (row) => row.payloadBytes,
    detail: (row) => row.detail,
  });
}

function header(line: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value = ''] = /^([^:]+):(.*)$/.exec(line) ?? [];
  if (!name) throw new InvalidArgumentError('It must look like "Name: value".');
  return { ...earlier, [name]: value };
}

const readBody = (path: string): Promise<string> =>
  (path === '-' ? readText(process.stdin) : readFile(path, 'utf8')).catch(({ code }) => {
    throw new UserError(`cannot read ${path} (${code})`);
  });

async function trySample(automation: Automation, options: SampleOptions): Promise<void> {
  const body = options.bodyFile === undefined ? options.body : await readBody(options.bodyFile);
  const trial = await automation.try({ body, headers: options.header });
  const { passes, reason, group, task } = trial;
  show(options, trial, () => [
    task === null ? `${passes ? 'Its run would fail' : 'It would make no run'}: ${reason}.` : 'It would make a run.',
    ...(group === null ? [] : [`Its group is ${group}.`]),
    ...(task === null ? [] : ['', 'Task:', ...quoted(task)]),
  ]);
  if (task === null) process.exitCode = EXIT.badOutcome;
}

export function automationCommand(): Command {
  const group = new Command('automation').description('create and manage automations');
  const sub = (name: string, description: string): Command => group.command(name).description(description);
  const onOne = <Options extends RemoteOptions>(
    command: Command,
    act: (automation: Automation, options: Options) => Promise<void>,
  ) =>
    remote(command.argument('<automation>', 'its name or id'), async (cue, options: Options, nameOrId: string) =>
      act(await findAutomation(cue, nameOrId), options),
    );

  remote(sub('list', 'list automations, newest first'), list);
  remote(withSettings(sub('create', 'create one, by default with a webhook').argument('<name>'), true), create);
  onOne(sub('show', 'show its settings and address'), async (automation, options) => {
    const view = await automation.get();
    show(options, view, () => automationLines(view));
  });
  onOne(
    withSettings(sub('update', 'change its settings').option('--name <name>', 'a new name'), false)
      .option('--no-share-result', 'keep results from it')
      .option('--no-on-finish', 'post no results')
      .option('--no-env', 'give runs no rollout')
      .option('--no-task', 'give runs no task'),
    update,
  );
  for (const [verb, description] of [
    ['pause', 'stop it from starting runs'],
    ['resume', 'let it start runs again'],
  ] as const) {
    onOne(sub(verb, description), async (automation, options) => {
      const view = await automation[verb]();
      show(options, view, () => [`${view.name} is ${stateOf(view)}.`]);
    });
  }
  onOne(sub('rotate', "replace its webhook's secret, unless the sender issues it"), async (automation, options) =>
    showSaved(options, await automation.rotateSecret()),
  );
  onOne(startingRun(sub('run', 'start a run by hand')), async (automation, options: StartOptions) =>
    showRun(await automation.start({ idempotencyKey: options.key }), options),
  );
  onOne(
    sub('try', 'show what a call would do, with no run (exits 3 if it would reach no agent)')
      .option('--body <text>', 'a sample body')
      .addOption(new Option('--body-file <path>', 'a file that holds it, or - for standard input').conflicts('body'))
      .option('-H, --header <line>', 'such as "X-GitHub-Event: push"; may be repeated', header),
    trySample,
  );
  onOne(sub('dismiss', 'mark its failures so far as seen'), async (automation, options) => {
    const view = await automation.dismissFailures();
    show(options, view, () => [
      view.failure ? `This one lasts: ${view.failure.message}` : `${view.name} has no failure.`,
    ]);
  });
  onOne(sub('deliveries', 'list recent calls that made no run'), deliveries);
  onOne(sub('delete', 'delete it and its runs'), async (automation, options) => {
    await automation.delete();
    show(options, { ok: true }, () => [`Deleted ${automation.id}.`]);
  });
  return group;
}
