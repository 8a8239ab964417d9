import { useState } from 'preact/hooks';
import type { EnvDetail, EnvSummary, SettleReport } from '../../../api/shapes.ts';
import type { Problem } from '../../../triggers/shapes.ts';
import { path, type ResultOf, send } from '../api.ts';
import { go } from '../route.ts';
import { ActionButton, FormButton } from '../ui/buttons.tsx';
import { Report } from '../ui/dialog.tsx';
import { Badge } from '../ui/page.tsx';
import { Failure } from '../ui/states.tsx';

export const Problems = ({ problems }: { problems: Problem[] }) => (
  <>
    {problems.map(({ kind, cause, trigger_id, detail, count }) => (
      <Failure
        key={`${kind} ${trigger_id} ${detail}`}
        message={`${trigger_id ? `${trigger_id}: ` : ''}${detail}${count > 1 ? ` (${count} times)` : ''}. Caused by the ${cause}.`}
      />
    ))}
  </>
);

function Settle({ id }: { id: string }) {
  const [report, setReport] = useState<SettleReport>();
  return (
    <>
      <ActionButton work={async () => setReport(await send<SettleReport>('POST', path`/envs/${id}/settle`))}>
        Settle
      </ActionButton>
      {report && (
        <Report title="Settle report" onClose={() => setReport(undefined)}>
          <p>
            <Badge>{report.valid ? 'valid' : 'invalid'}</Badge>{' '}
            {report.valid ? 'Nothing is in flight, and the run is fit for grading.' : 'Do not grade this run.'}
          </p>
          <Problems problems={report.problems} />
        </Report>
      )}
    </>
  );
}

export function EnvActions({ env: { id, parent } }: { env: EnvDetail }) {
  async function reset(): Promise<string> {
    const { not_restored } = await send<ResultOf<'reset'>>('POST', path`/envs/${id}/reset`);
    return not_restored.length > 0 ? `Reset, but not the data of ${not_restored.join(', ')}.` : 'Back at the start.';
  }
  async function remove(): Promise<string> {
    await send('DELETE', path`/api/envs/${id}`);
    go('envs', parent as string, 'rollouts');
    return 'Deleted the rollout.';
  }
  const rollOut = async () => go('envs', (await send<EnvSummary>('POST', path`/api/envs/${id}/rollouts`)).id);
  return (
    <>
      <Settle id={id} />
      <FormButton text="Reset" title={`Reset ${id}?`} submit="Reset" isDangerous onSubmit={reset}>
        <p>Triggers, clock, permissions and site data return to the start, and the timeline is erased.</p>
      </FormButton>
      {parent ? (
        <FormButton text="Delete" title="Delete this rollout?" submit="Delete" isDangerous onSubmit={remove}>
          <p>Its timeline, workflow and site state go with it.</p>
        </FormButton>
      ) : (
        <ActionButton work={rollOut}>New rollout</ActionButton>
      )}
    </>
  );
}
