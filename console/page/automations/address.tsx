import type { AutomationView } from '../../../api/automations/views.ts';
import { Copyable } from '../ui/buttons.tsx';
import { Report } from '../ui/dialog.tsx';
import { curlExample } from './describe.ts';

export function Address({ automation, secret }: { automation: AutomationView; secret?: string }) {
  const curl = curlExample(automation, secret);
  return (
    <>
      {automation.webhookUrl && <Copyable name="Address" text={automation.webhookUrl} />}
      {curl && <Copyable name="Example" text={curl} />}
    </>
  );
}

export const SecretDialog = (props: { automation: AutomationView; secret: string; onClose(): void }) => (
  <Report title="Copy the secret now" onClose={props.onClose}>
    <p>It is shown only this once. If you lose it, rotate it.</p>
    <Copyable name="Secret" text={props.secret} />
    <Address automation={props.automation} secret={props.secret} />
  </Report>
);
