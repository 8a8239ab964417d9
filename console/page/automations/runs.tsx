import { useState } from 'preact/hooks';
import type { RunView } from '../../../api/automations/views.ts';
import { shorten } from '../../../triggers/labels.ts';
import { path, type ResultOf, send } from '../api.ts';
import { asText, bytes, dateAndTime, duration, plural } from '../format.ts';
import { useGet } from '../resource.ts';
import { href } from '../route.ts';
import { ActionButton } from '../ui/buttons.tsx';
import { Report } from '../ui/dialog.tsx';
import { WorkflowLink } from '../ui/links.tsx';
import { Badge, Card, Table } from '../ui/page.tsx';
import { Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Failure, Loaded } from '../ui/states.tsx';

/** Each run comes with its whole result. */
const RUNS_PER_PAGE = 20;

function outcomeText({ error, result }: RunView): string {
  if (error || typeof result === 'string') return shorten(error?.message ?? String(result), 200);
  return result ? `Settled as ${result.valid ? 'valid' : 'invalid'}` : '';
}

const RunDetails = ({ run, onClose }: { run: RunView; onClose(): void }) => (
  <Report title={`Run ${run.number}`} onClose={onClose}>
    <div class="facts">
      <Badge>{run.status}</Badge>
      <span>{plural(run.attempts, 'attempt')}</span>
      {run.rolloutId && <a href={href('envs', run.rolloutId)}>Its rollout</a>}
      {run.attempts > 0 && <WorkflowLink id={run.workflowId} />}
    </div>
    {run.error && <Failure message={`${run.error.code}: ${run.error.message}`} />}
    {run.result && <pre class="result">{asText(run.result)}</pre>}
    {run.resultTruncated && <p class="muted">The agent's answer was longer, and was cut.</p>}
  </Report>
);

function RunRow({ run, onOpen }: { run: RunView; onOpen(): void }) {
  const own = path`/api/automations/${run.automationId}/runs/${run.id}`;
  const replay = async () => `Queued run ${(await send<{ run: RunView }>('POST', `${own}/replay`)).run.number}.`;
  const { number, startedAt, finishedAt } = run;
  return (
    <tr>
      <td>
        <button type="button" class="link" onClick={onOpen}>
          Run {number}
        </button>
      </td>
      <td>
        <Badge>{run.cancelRequested && !finishedAt ? 'cancelling' : run.status}</Badge>
      </td>
      <td>
        {run.replayOf ? 'replay' : run.cause}
        {run.resent > 0 && <span class="muted">, re-sent {plural(run.resent, 'time')}</span>}
      </td>
      <td class="muted">{dateAndTime(run.createdAt)}</td>
      <td class="tight">{startedAt && finishedAt && duration(Date.parse(finishedAt) - Date.parse(startedAt))}</td>
      <td class="tight">{run.payloadBytes !== null && bytes(run.payloadBytes)}</td>
      <td class="clipped">{outcomeText(run)}</td>
      <td class="tight">
        {/* Keyed apart, so that the focus on Cancel never passes to Replay. */}
        {finishedAt ? (
          <ActionButton key="replay" work={replay} label={`Replay run ${number}`}>
            Replay
          </ActionButton>
        ) : (
          <ActionButton key="cancel" work={() => send('POST', `${own}/cancel`)} label={`Cancel run ${number}`}>
            Cancel
          </ActionButton>
        )}
      </td>
    </tr>
  );
}

export function Runs({ id }: { id: string }) {
  const paging = usePaging<string>();
  const query = { cursor: paging.cursor, limit: RUNS_PER_PAGE };
  const [opened, setOpened] = useState<RunView>();
  const history = useGet<ResultOf<'listRuns'>>(path`/api/automations/${id}/runs`, 1500, query);
  const shown = history.data?.runs.find((run) => run.id === opened?.id) ?? opened;
  return (
    <Card title="Runs" aside={<Pager paging={paging} older={history.data?.next} />}>
      <Loaded from={history}>
        {({ runs }) =>
          runs.length === 0 ? (
            <Empty title="No runs yet">Start one with Run now.</Empty>
          ) : (
            <Table columns={['Run', 'Status', 'Cause', 'Created', 'Took', 'Payload', 'Result', 'Action']}>
              {runs.map((run) => (
                <RunRow key={run.id} run={run} onOpen={() => setOpened(run)} />
              ))}
            </Table>
          )
        }
      </Loaded>
      {shown && <RunDetails run={shown} onClose={() => setOpened(undefined)} />}
    </Card>
  );
}
