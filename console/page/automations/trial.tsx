import { useState } from 'preact/hooks';
import type { AutomationView, Trial } from '../../../api/automations/views.ts';
import { path, send } from '../api.ts';
import { Dialog } from '../ui/dialog.tsx';
import { Field, Form, type Values } from '../ui/form.tsx';
import { Failure } from '../ui/states.tsx';
import { linesOf } from './trigger-fields.tsx';

function headerOf(line: string): string[] {
  const parts = /^([^:]+):(.*)$/.exec(line);
  if (!parts) throw new Error(`A header must look like "Name: value", not "${line}".`);
  return parts.slice(1);
}

function Outcome({ trial: { passes, reason, group, task } }: { trial: Trial }) {
  if (task === null)
    return <Failure message={`${passes ? 'Its run would fail' : 'It would make no run'}: ${reason}.`} />;
  return (
    <>
      <p role="status">It passes{group !== null && `, in the group ${group}`}. The agent would get this task:</p>
      <pre class="result">{task}</pre>
    </>
  );
}

function TrialForm({ automation: { id, trigger }, onClose }: { automation: AutomationView; onClose(): void }) {
  const [trial, setTrial] = useState<Trial>();
  async function submit({ body, headers }: Values): Promise<void> {
    setTrial(undefined);
    const sample = { body, headers: Object.fromEntries(linesOf(headers).map(headerOf)) };
    setTrial(await send<Trial>('POST', path`/api/automations/${id}/try`, sample));
  }
  const firstHeader = trigger.type === 'github' ? `X-GitHub-Event: ${trigger.event.split('.')[0]}` : '';
  return (
    <Form submit="Try" onSubmit={submit} onCancel={onClose}>
      <p class="muted">This makes no run{trigger.type !== 'schedule' && ', and needs no secret or signature'}.</p>
      {trigger.type !== 'schedule' && (
        <>
          <Field label="Body">
            <textarea name="body" class="mono" rows={5} />
          </Field>
          <Field label="Headers (optional)" hint="One on each line, as Name: value.">
            <textarea name="headers" class="mono" rows={2} defaultValue={firstHeader} />
          </Field>
        </>
      )}
      {trial && <Outcome trial={trial} />}
    </Form>
  );
}

export function TryAutomation({ automation }: { automation: AutomationView }) {
  const [isOpen, setOpen] = useState(false);
  const close = () => setOpen(false);
  return (
    <>
      <button type="button" onClick={() => setOpen(true)}>
        Try a sample
      </button>
      {isOpen && (
        <Dialog title="Try a sample" onClose={close}>
          <TrialForm automation={automation} onClose={close} />
        </Dialog>
      )}
    </>
  );
}
