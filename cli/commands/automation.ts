import { Command, Option } from 'commander';
import type { Answer, Automation, AutomationView, Body, Stagecue } from '../../client/index.ts';
import { webhookCurl } from '../../lib/shell.ts';
import { UserError } from '../errors.ts';
import { jsonValue, type RemoteOptions, remote } from '../remote/command.ts';
import { findAutomation, type StartOptions, showRun, startingRun } from '../remote/runs.ts';
import { fields, localTime, quoted, show, showTable } from '../remote/terminal.ts';

type Change = Body<'updateAutomation'>;

interface SettingOptions extends RemoteOptions, Change {
  cron?: string;
  timezone?: string;
}

function triggerLabel({ trigger }: AutomationView): string {
  if (trigger.type === 'schedule') return `${trigger.cron} (${trigger.timezone})`;
  if (trigger.type === 'github') return `github ${trigger.event} in ${trigger.repo}`;
  return `webhook${trigger.sender ? ` from ${trigger.sender}` : ''}${trigger.filter ? ', filtered' : ''}`;
}

const stateOf = ({ paused }: AutomationView): string => (paused ? 'paused' : 'active');

function automationLines(automation: AutomationView): string[] {
  const { name, id, agent, env, task, limits, waiting, webhookUrl, managed, prompt } = automation;
  return [
    ...fields({
      name,
      id,
      state: stateOf(automation),
      trigger: triggerLabel(automation),
      address: webhookUrl,
      agent,
      env,
      task,
      limits: `${limits.concurrency} at once, ${limits.perHour} an hour, ${limits.backlog} waiting`,
      waiting,
      'defined in': managed && 'the config file',
    }),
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
    ...(takesBearer ? ['', 'Start a run:', `  ${webhookCurl(webhookUrl, secret)}`] : []),
  ]);
}

function settingsOf({ url, data, json, trigger, cron, timezone, ...settings }: SettingOptions): Change {
  if (timezone && !cron) throw new UserError('--timezone needs --cron');
  const scheduled = cron === undefined ? undefined : ({ type: 'schedule', cron, timezone } as const);
  return { ...settings, trigger: trigger ?? scheduled };
}

const nullIfNegated = (value?: string | false): string | null | undefined => (value === false ? null : value);

const withSettings = (command: Command, isNew: boolean): Command =>
  command
    .addOption(new Option('--agent <name>', 'an agent named in the config file').makeOptionMandatory(isNew))
    .option('--prompt <text>', 'what the agent is to do (required unless there is a task)')
    .addOption(new Option('--cron <expression>', 'run on a schedule, not on a webhook').conflicts('trigger'))
    .option('--timezone <zone>', "the schedule's time zone (default: UTC)")
    .option('--trigger <json>', 'any trigger, such as {"type":"webhook","sender":"github"}', jsonValue)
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
      .option('--no-env', 'give runs no rollout')
      .option('--no-task', 'give runs no task'),
    async (
      automation,
      options: Omit<SettingOptions, 'env' | 'task'> & { env?: string | false; task?: string | false },
    ) =>
      showSaved(
        options,
        await automation.update(
          settingsOf({ ...options, env: nullIfNegated(options.env), task: nullIfNegated(options.task) }),
        ),
      ),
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
  onOne(sub('deliveries', 'list recent calls that made no run'), deliveries);
  onOne(sub('delete', 'delete it and its runs'), async (automation, options) => {
    await automation.delete();
    show(options, { ok: true }, () => [`Deleted ${automation.id}.`]);
  });
  return group;
}
