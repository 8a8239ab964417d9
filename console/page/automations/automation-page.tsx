import type { AutomationView, RunView } from '../../../api/automations/views.ts';
import { path, type ResultOf, send } from '../api.ts';
import { dateAndTime } from '../format.ts';
import { useGet } from '../resource.ts';
import { go, href, route } from '../route.ts';
import { ActionButton, FormButton } from '../ui/buttons.tsx';
import { Page } from '../ui/page.tsx';
import { Failure, Loaded } from '../ui/states.tsx';
import { WebhookCard } from './address.tsx';
import { Deliveries } from './deliveries.tsx';
import { triggerText } from './describe.ts';
import { EditAutomation } from './editor.tsx';
import { RunDialog } from './run-dialog.tsx';
import { Runs } from './runs.tsx';
import { SettingsCard } from './settings.tsx';
import { AutomationStatus } from './status.tsx';
import { TryAutomation } from './trial.tsx';

type Props = { automation: AutomationView };

// Each action says what it did, so that no notice of an earlier state stays up.
function Actions({ automation }: Props) {
  const { id, name, paused, managed } = automation;
  const own = path`/api/automations/${id}`;
  const run = async () => `Queued run ${(await send<{ run: RunView }>('POST', `${own}/run`)).run.number}.`;
  const toggle = () => send('PATCH', own, { paused: !paused }).then(() => (paused ? 'Resumed.' : 'Paused.'));
  async function remove(): Promise<string> {
    await send('DELETE', own);
    go('automations');
    return `Deleted ${name}.`;
  }
  return (
    <>
      <ActionButton work={run}>Run now</ActionButton>
      <TryAutomation automation={automation} />
      <ActionButton work={toggle}>{paused ? 'Resume' : 'Pause'}</ActionButton>
      {!managed && (
        <>
          <EditAutomation automation={automation} />
          <FormButton text="Delete" title={`Delete ${name}?`} submit="Delete" isDangerous onSubmit={remove}>
            <p>
              This stops its runs that are under way, and drops those that wait and any result that has yet to be
              posted. Nothing starts it again, and its run history goes with it.
            </p>
          </FormButton>
        </>
      )}
    </>
  );
}

const Facts = ({ automation }: Props) => (
  <>
    <span>{triggerText(automation)}</span>
    <span>Agent {automation.agent}</span>
    {automation.env && (
      <span>
        In a rollout of <a href={href('envs', automation.env)}>{automation.env}</a>
      </span>
    )}
    {automation.managed && <span>From the config file; edit it there</span>}
  </>
);

function NewestFailure({ automation: { id, failure } }: Props) {
  if (!failure) return null;
  const dismiss = () => send('POST', path`/api/automations/${id}/dismiss-failures`).then(() => 'Failures dismissed.');
  return (
    <div class="newest-failure">
      <Failure message={`${dateAndTime(failure.at)} · ${failure.message}`}>
        <span class="cluster">
          {failure.runId && <a href={href('automations', id, failure.runId)}>Open the run</a>}
          {failure.dismissible && <ActionButton work={dismiss}>Dismiss failures</ActionButton>}
        </span>
      </Failure>
    </div>
  );
}

function Details({ automation }: Props) {
  const runId = route.use()[2];
  return (
    <>
      <NewestFailure automation={automation} />
      {automation.warnings.map((warning) => (
        <p key={warning} class="caution">
          {warning}
        </p>
      ))}
      <div class="halves">
        {automation.webhookUrl && <WebhookCard automation={automation} />}
        <SettingsCard automation={automation} />
      </div>
      <Runs automation={automation} />
      <Deliveries id={automation.id} />
      {runId && <RunDialog key={runId} automationId={automation.id} runId={runId} />}
    </>
  );
}

export function AutomationPage({ id }: { id: string }) {
  const found = useGet<ResultOf<'getAutomation'>>(path`/api/automations/${id}`, 3000);
  const automation = found.data?.automation;
  return (
    <Page
      title={automation?.name ?? 'Automation'}
      badge={automation && <AutomationStatus automation={automation} />}
      facts={automation && <Facts automation={automation} />}
      actions={automation && <Actions automation={automation} />}
    >
      {/* With data at hand, the run history reports a failure. */}
      <Loaded from={automation ? { data: found.data } : found}>{(loaded) => <Details {...loaded} />}</Loaded>
    </Page>
  );
}
