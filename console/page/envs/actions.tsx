import { useEffect, useState } from 'preact/hooks';
import type { EnvDetail, EnvStatus, EnvSummary, Running, SettleReport } from '../../../api/shapes.ts';
import { adviceOn } from '../../../api/verdicts.ts';
import { CONFIG_ENV, path, type ResultOf, send } from '../api.ts';
import { go, params } from '../route.ts';
import { ActionButton, FormButton } from '../ui/buttons.tsx';
import { Report } from '../ui/dialog.tsx';
import { Badge } from '../ui/page.tsx';
import { Problems } from './problems.tsx';

function Settle({ id }: { id: string }) {
  const [report, setReport] = useState<SettleReport>();
  // A problem's link leads to the timeline behind the report.
  useEffect(() => setReport(undefined), [params.use()]);
  return (
    <>
      <ActionButton work={async () => setReport(await send<SettleReport>('POST', path`/envs/${id}/settle`))}>
        Settle
      </ActionButton>
      {report && (
        <Report title="Settle report" onClose={() => setReport(undefined)}>
          <p>
            <Badge>{report.valid ? 'valid' : 'invalid'}</Badge> {adviceOn(report)}
          </p>
          <Problems problems={report.problems} envId={id} />
        </Report>
      )}
    </>
  );
}

function Reset({ id, running }: { id: string; running: Running[] }) {
  // Once the reset has begun, the API no longer knows these by name.
  const [atStart, setAtStart] = useState<Running[]>([]);
  const steps = running.filter(({ kind }) => kind === 'action' || kind === 'check');
  const names = (some: Running[]) => some.map(({ trigger_id, label }) => `${label} (${trigger_id})`).join(', ');
  async function reset(): Promise<string> {
    setAtStart(steps);
    const { not_restored } = await send<ResultOf<'reset'>>('POST', path`/envs/${id}/reset`);
    return not_restored.length > 0 ? `Reset, but not the data of ${not_restored.join(', ')}.` : 'Back at the start.';
  }
  const waitsFor = steps.length > 0 ? `${names(atStart) || 'an action'} to end` : 'the sites';
  return (
    <FormButton
      text="Reset"
      title={`Reset ${id}?`}
      submit="Reset"
      isDangerous
      onSubmit={reset}
      whileBusy={`The reset has begun, and waits for ${waitsFor}.`}
    >
      <p>Triggers, clock, permissions and site data return to the start, and the timeline is erased.</p>
      {steps.some(({ trigger_id }) => trigger_id) && <p class="warning">It will wait for {names(steps)} to end.</p>}
    </FormButton>
  );
}

export function EnvActions({ env: { id, parent }, status }: { env: EnvDetail; status?: EnvStatus }) {
  const kind = parent ? 'rollout' : 'env';
  async function remove(): Promise<string> {
    await send('DELETE', path`/api/envs/${id}`);
    go('envs', ...(parent ? [parent, 'rollouts'] : []));
    return `Deleted the ${kind}.`;
  }
  const rollOut = async () => go('envs', (await send<EnvSummary>('POST', path`/api/envs/${id}/rollouts`)).id);
  return (
    <>
      <Settle id={id} />
      <Reset id={id} running={status?.running ?? []} />
      {!parent && <ActionButton work={rollOut}>New rollout</ActionButton>}
      {id !== CONFIG_ENV && (
        <FormButton text="Delete" title={`Delete this ${kind}?`} submit="Delete" isDangerous onSubmit={remove}>
          <p>Its {!parent && 'rollouts, '}timeline, workflow and site state go with it. Its episodes stay.</p>
        </FormButton>
      )}
    </>
  );
}
