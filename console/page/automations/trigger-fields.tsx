import { useState } from 'preact/hooks';
import { SECRET_ISSUERS, SENDER_NAMES } from '../../../api/automations/names.ts';
import type { AutomationTrigger, SenderName } from '../../../api/automations/schema.ts';
import { Choice, Field, type Values } from '../ui/form.tsx';

type Type = AutomationTrigger['type'];
type Props<Of extends Type> = { trigger?: Partial<Extract<AutomationTrigger, { type: Of }>> };

const TYPES: Record<Type, string> = { webhook: 'A webhook', schedule: 'A schedule', github: 'A GitHub event' };
const SENDERS = { '': 'Any, with the secret as a bearer', ...SENDER_NAMES };

const GroupFields = ({ trigger }: Props<'webhook' | 'github'>) => (
  <div class="pair">
    <Field label="Group by (optional)" hint="Calls with the same value here share a run.">
      <input name="by" placeholder="body.alert.id" defaultValue={trigger?.group?.by} />
    </Field>
    <Field label="Group window" hint="How long the run waits for them. PT5M is 5 minutes.">
      <input name="window" defaultValue={trigger?.group?.window ?? 'PT5M'} />
    </Field>
  </div>
);

function WebhookFields({ trigger }: Props<'webhook'>) {
  const [sender, setSender] = useState<string>(trigger?.sender ?? '');
  const ifNew =
    SECRET_ISSUERS[sender as SenderName] === 'sender' ? 'until the sender has issued it' : 'to have one made';
  const hint = `One that the sender issued. Leave it empty ${sender === trigger?.sender ? 'to change nothing' : ifNew}.`;
  return (
    <>
      <Choice label="Sender" name="sender" options={SENDERS} first={sender} onChoose={setSender} />
      {sender && (
        <Field key="secret" label="Signing secret" hint={hint}>
          <input name="signingSecret" type="password" autocomplete="new-password" />
        </Field>
      )}
      {/* Keyed, so that what was typed here outlasts a field that appears above. */}
      <Field key="filter" label="Filter (optional)" hint="JSON. A call that fails it makes no run.">
        <textarea
          name="filter"
          class="mono"
          rows={trigger?.filter ? 5 : 2}
          placeholder={'{"body.level": {"equals": "error"}}'}
          defaultValue={JSON.stringify(trigger?.filter, null, 2)}
        />
      </Field>
      <GroupFields trigger={trigger} />
    </>
  );
}

const ScheduleFields = ({ trigger }: Props<'schedule'>) => (
  <div class="pair">
    <Field label="Cron" hint="Minute, hour, day of the month, month, day of the week.">
      <input name="cron" placeholder="0 9 * * 1-5" defaultValue={trigger?.cron} required />
    </Field>
    <Field label="Time zone">
      <input
        name="timezone"
        defaultValue={trigger?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone}
        required
      />
    </Field>
  </div>
);

const GithubFields = ({ trigger }: Props<'github'>) => (
  <>
    <div class="pair">
      <Field label="Repository">
        <input name="repo" placeholder="owner/name" defaultValue={trigger?.repo} required />
      </Field>
      <Field label="Event">
        <input name="event" placeholder="issues.opened" defaultValue={trigger?.event} required />
      </Field>
      <Field label="Labels (optional)" hint="One on each line. Any one of them is enough.">
        <textarea name="labels" rows={2} defaultValue={trigger?.labels?.join('\n')} />
      </Field>
      <Field label="Branch (optional)">
        <input name="branch" defaultValue={trigger?.branch} />
      </Field>
    </div>
    <GroupFields trigger={trigger} />
  </>
);

export function TriggerFields({ trigger }: { trigger?: AutomationTrigger }) {
  const [type, setType] = useState<string>(trigger?.type ?? 'webhook');
  return (
    <>
      <Choice label="Started by" name="type" options={TYPES} first={type} onChoose={setType} />
      {type === 'webhook' && <WebhookFields trigger={trigger?.type === type ? trigger : undefined} />}
      {type === 'schedule' && <ScheduleFields trigger={trigger?.type === type ? trigger : undefined} />}
      {type === 'github' && <GithubFields trigger={trigger?.type === type ? trigger : undefined} />}
    </>
  );
}

export const linesOf = (text = ''): string[] =>
  text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);

function parseFilter(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`The filter is not JSON: ${(error as Error).message}`);
  }
}

/** Only the fields of the chosen type are in the form. */
export function triggerOf(values: Values): object {
  const { type, sender, signingSecret, filter, cron, timezone, repo, event, labels, branch, by, window } = values;
  return {
    ...{ type, sender, signingSecret, cron, timezone, repo, event, branch },
    filter: filter?.trim() ? parseFilter(filter) : undefined,
    labels: labels && linesOf(labels),
    group: by && { by, window },
  };
}
