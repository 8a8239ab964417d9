import { useState } from 'preact/hooks';
import { DEFAULT_KEEP_DAYS, DEFAULT_LIMITS, RUN_ENDS } from '../../../api/automations/names.ts';
import type { AutomationView } from '../../../api/automations/views.ts';
import { path, type ResultOf, send } from '../api.ts';
import { useGet } from '../resource.ts';
import { go } from '../route.ts';
import { FormButton } from '../ui/buttons.tsx';
import { Check, Choice, Field, type Values } from '../ui/form.tsx';
import { SecretDialog } from './address.tsx';
import { TriggerFields, triggerOf } from './trigger-fields.tsx';

type Saved = ResultOf<'createAutomation'>;
/** What the config file lets an automation name. */
type Offered = Pick<ResultOf<'listAutomations'>, 'agents' | 'receivers'>;
type Props = Offered & { automation?: AutomationView };

const Count = ({ label, name, value }: { label: string; name: string; value: number }) => (
  <Field label={label}>
    <input name={name} type="number" defaultValue={String(value)} required />
  </Field>
);

function MoreFields({ automation, receivers }: Props) {
  const { limits = DEFAULT_LIMITS, keepDays = DEFAULT_KEEP_DAYS, onFinish, shareResult, paused } = automation ?? {};
  const hint =
    receivers.length > 0 ? `Under ${receivers.join(' or ')}` : 'First list one under receivers in the config file.';
  return (
    <>
      <Field label="Post results to (optional)" hint={hint}>
        <input name="url" type="url" defaultValue={onFinish?.url} />
      </Field>
      <div class="cluster">
        <span class="muted">Post runs that are</span>
        {RUN_ENDS.map((end) => (
          <Check key={end} label={end} name={end} isOn={onFinish?.events?.includes(end) ?? true} />
        ))}
      </div>
      <div class="counts">
        <Count label="Runs at once" name="concurrency" value={limits.concurrency} />
        <Count label="Runs an hour" name="perHour" value={limits.perHour} />
        <Count label="Runs waiting" name="backlog" value={limits.backlog} />
        <Count label="Days to keep runs" name="keepDays" value={keepDays} />
      </div>
      <Check label="Let the webhook's secret read results" name="shareResult" isOn={shareResult} />
      {!automation && <Check label="Start paused" name="paused" isOn={paused} />}
    </>
  );
}

function SettingsFields(props: Props) {
  const { automation, agents } = props;
  const names = [...agents, ...(automation ? [automation.agent] : [])];
  return (
    <>
      <Field label="Name">
        <input name="name" autocomplete="off" defaultValue={automation?.name} required />
      </Field>
      <Field label="Prompt" hint="A webhook's body follows it, fenced as data. With a task, it may be empty.">
        <textarea name="prompt" rows={4} defaultValue={automation?.prompt} />
      </Field>
      <Choice
        label="Agent"
        name="agent"
        options={Object.fromEntries(names.map((name) => [name, name]))}
        first={automation?.agent}
        hint={agents.length === 0 ? 'Name one under agents in the config file.' : undefined}
      />
      <div class="pair">
        <Field label="Env (optional)" hint="Each run gets a fresh rollout of it.">
          <input name="env" autocomplete="off" defaultValue={automation?.env ?? ''} />
        </Field>
        <Field label="Task (optional)" hint="One of the env's. Each run is graded on it.">
          <input name="task" autocomplete="off" defaultValue={automation?.task ?? ''} />
        </Field>
      </div>
      <TriggerFields trigger={automation?.trigger} />
      <MoreFields {...props} />
    </>
  );
}

function settingsOf(values: Values): object {
  const { name, prompt = '', agent, env = null, task = null, url, concurrency, perHour, backlog } = values;
  const events = RUN_ENDS.filter((end) => values[end]);
  return {
    ...{ name, prompt, agent, env, task },
    trigger: triggerOf(values),
    onFinish: url ? { url, events: events.length < RUN_ENDS.length ? events : undefined } : null,
    limits: { concurrency: Number(concurrency), perHour: Number(perHour), backlog: Number(backlog) },
    keepDays: Number(values.keepDays),
    shareResult: Boolean(values.shareResult),
    paused: values.paused ? true : undefined,
  };
}

export function NewAutomation(offered: Offered) {
  const [created, setCreated] = useState<Saved>();
  async function create(values: Values): Promise<void> {
    const answer: Saved = await send('POST', '/api/automations', settingsOf(values));
    if (answer.webhookSecret) setCreated(answer);
    else go('automations', answer.automation.id);
  }
  return (
    <>
      <FormButton text="New automation" title="New automation" submit="Create" isPrimary onSubmit={create}>
        <SettingsFields {...offered} />
      </FormButton>
      {created?.webhookSecret && (
        <SecretDialog
          automation={created.automation}
          secret={created.webhookSecret}
          onClose={() => go('automations', created.automation.id)}
        />
      )}
    </>
  );
}

export function EditAutomation({ automation }: { automation: AutomationView }) {
  const { agents = [], receivers = [] } = useGet<Offered>('/api/automations', 30_000, { limit: 1 }).data ?? {};
  const [saved, setSaved] = useState<Saved>();
  async function save(values: Values): Promise<string> {
    setSaved(await send<Saved>('PATCH', path`/api/automations/${automation.id}`, settingsOf(values)));
    return 'Saved.';
  }
  return (
    <>
      <FormButton text="Edit" title={`Edit ${automation.name}`} submit="Save" onSubmit={save}>
        <SettingsFields automation={automation} agents={agents} receivers={receivers} />
      </FormButton>
      {saved?.webhookSecret && (
        <SecretDialog automation={saved.automation} secret={saved.webhookSecret} onClose={() => setSaved(undefined)} />
      )}
    </>
  );
}
