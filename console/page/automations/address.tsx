import { useState } from 'preact/hooks';
import { SENDER_NAMES } from '../../../api/automations/names.ts';
import type { AutomationView } from '../../../api/automations/views.ts';
import { path, type ResultOf, send } from '../api.ts';
import { dateAndTime, plural } from '../format.ts';
import { Copyable, FormButton } from '../ui/buttons.tsx';
import { Report } from '../ui/dialog.tsx';
import { Field, Form, type Values } from '../ui/form.tsx';
import { Card } from '../ui/page.tsx';
import { curlExample } from './describe.ts';

type Props = { automation: AutomationView };

function Address({ automation, secret }: Props & { secret?: string }) {
  const curl = curlExample(automation, secret);
  return (
    <>
      {automation.webhookUrl && <Copyable name="Address" text={automation.webhookUrl} />}
      {curl && <Copyable name="Example" text={curl} />}
      {automation.trigger.type === 'github' && (
        <p class="muted">
          All your GitHub automations share this address and one secret, which is shown when the first is made. Give
          both to each repository's webhook.{!secret && ' If you have lost the secret, rotate it.'}
        </p>
      )}
    </>
  );
}

export const SecretDialog = (props: Props & { secret: string; onClose(): void }) => (
  <Report title="Copy the secret now" onClose={props.onClose}>
    <p>It is shown only this once. If you lose it, rotate it.</p>
    <Copyable name="Secret" text={props.secret} />
    <Address automation={props.automation} secret={props.secret} />
  </Report>
);

function Rotate({ automation }: Props) {
  const [secret, setSecret] = useState<string | null>(null);
  const isShared = automation.trigger.type === 'github';
  const target = isShared ? '/api/automations/github-secret' : path`/api/automations/${automation.id}/webhook-secret`;
  const rotate = async () => setSecret((await send<ResultOf<'rotateWebhookSecret'>>('POST', target)).webhookSecret);
  return (
    <span class="last">
      <FormButton text="Rotate secret" title="Rotate the secret?" submit="Rotate" isDangerous onSubmit={rotate}>
        <p>
          The old secret stops working at once{isShared && ', for every GitHub automation of this account'}. Senders are
          refused until they have the new one.
        </p>
      </FormButton>
      {secret && <SecretDialog automation={automation} secret={secret} onClose={() => setSecret(null)} />}
    </span>
  );
}

function SenderSecret({ automation: { id, trigger, managed } }: Props) {
  if (trigger.type !== 'webhook' || !trigger.sender) return null;
  const sender = SENDER_NAMES[trigger.sender];
  if (managed) return <p>Put {sender}'s secret in the config file, as the trigger's signingSecret.</p>;
  async function save({ signingSecret }: Values): Promise<string> {
    await send('PATCH', path`/api/automations/${id}`, { trigger: { ...trigger, signingSecret } });
    return `Saved ${sender}'s secret.`;
  }
  return (
    <Form submit="Save secret" onSubmit={save}>
      <Field label={`${sender}'s secret`} hint={`Give ${sender} the address, and paste the secret that it shows.`}>
        <input name="signingSecret" type="password" autocomplete="new-password" required />
      </Field>
    </Form>
  );
}

export function WebhookCard({ automation }: Props) {
  const { rotatable, awaitsSecret, refused } = automation;
  return (
    <Card title="Webhook" aside={rotatable && <Rotate automation={automation} />}>
      <div class="stack padded">
        <Address automation={automation} />
        {awaitsSecret && <SenderSecret automation={automation} />}
        {refused && (
          <p class="warning">
            {plural(refused.count, 'call')} refused. The last was {dateAndTime(refused.lastAt)}: {refused.lastCause}.
          </p>
        )}
      </div>
    </Card>
  );
}
