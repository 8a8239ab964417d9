import { useState } from 'preact/hooks';
import { type ResultOf, send } from '../api.ts';
import { go } from '../route.ts';
import { FormButton } from '../ui/buttons.tsx';
import { Field, type Values } from '../ui/form.tsx';
import { SecretDialog } from './address.tsx';
import { SENDER_NAMES } from './describe.ts';

type Created = ResultOf<'createAutomation'>;

function WebhookFields() {
  const [sender, setSender] = useState('');
  return (
    <>
      <Field label="Sender">
        <select name="sender" onChange={({ currentTarget }) => setSender(currentTarget.value)}>
          <option value="">Any, with the secret as a bearer</option>
          {Object.entries(SENDER_NAMES).map(([value, name]) => (
            <option key={value} value={value}>
              {name}
            </option>
          ))}
        </select>
      </Field>
      {sender && (
        <Field label="Signing secret" hint="One that the sender issued. Leave it empty to have one made.">
          <input name="signingSecret" type="password" autocomplete="off" />
        </Field>
      )}
    </>
  );
}

const ScheduleFields = () => (
  <div class="pair">
    <Field label="Cron">
      <input name="cron" placeholder="0 9 * * 1-5" required />
    </Field>
    <Field label="Time zone">
      <input name="timezone" defaultValue={Intl.DateTimeFormat().resolvedOptions().timeZone} />
    </Field>
  </div>
);

const GithubFields = () => (
  <div class="pair">
    <Field label="Repository">
      <input name="repo" placeholder="owner/name" required />
    </Field>
    <Field label="Event">
      <input name="event" placeholder="issues.opened" required />
    </Field>
  </div>
);

const TRIGGERS = {
  webhook: { text: 'A webhook', Fields: WebhookFields },
  schedule: { text: 'A schedule', Fields: ScheduleFields },
  github: { text: 'A GitHub event', Fields: GithubFields },
};

function TriggerFields() {
  const [type, setType] = useState<keyof typeof TRIGGERS>('webhook');
  const { Fields } = TRIGGERS[type];
  return (
    <>
      <Field label="Started by">
        <select name="type" onChange={({ currentTarget }) => setType(currentTarget.value as never)}>
          {Object.entries(TRIGGERS).map(([value, { text }]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      </Field>
      <Fields />
    </>
  );
}

export function NewAutomation({ agents }: { agents: string[] }) {
  const [created, setCreated] = useState<Created>();
  async function create({ name, prompt, agent, env, ...trigger }: Values): Promise<void> {
    const answer: Created = await send('POST', '/api/automations', { name, prompt, agent, env, trigger });
    if (answer.webhookSecret) setCreated(answer);
    else go('automations', answer.automation.id);
  }
  return (
    <>
      <FormButton text="New automation" title="New automation" submit="Create" isPrimary onSubmit={create}>
        <Field label="Name">
          <input name="name" autocomplete="off" required />
        </Field>
        <Field label="Prompt" hint="A webhook's body follows it, fenced as data.">
          <textarea name="prompt" rows={3} required />
        </Field>
        <div class="pair">
          <Field label="Agent" hint={agents.length === 0 ? 'Name one under agents in the config file.' : undefined}>
            <select name="agent" required>
              {agents.map((name) => (
                <option key={name} value={name}>
                  {name}
                </option>
              ))}
            </select>
          </Field>
          <Field label="Env (optional)" hint="Each run gets a fresh rollout of it.">
            <input name="env" autocomplete="off" />
          </Field>
        </div>
        <TriggerFields />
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
