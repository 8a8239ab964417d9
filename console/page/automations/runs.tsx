import type { AutomationView, RunView } from '../../../api/automations/views.ts';
import { shorten } from '../../../triggers/labels.ts';
import { path, type ResultOf, send } from '../api.ts';
import { bytes, dateAndTime, duration } from '../format.ts';
import { useGet } from '../resource.ts';
import { params } from '../route.ts';
import { ActionButton } from '../ui/buttons.tsx';
import { FilterButtons } from '../ui/filters.tsx';
import { Card, Table } from '../ui/page.tsx';
import { Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { causeText, waitText } from './describe.ts';
import { showRun } from './run-dialog.tsx';
import { RunStatus } from './status.tsx';

/** Each run comes with its whole result. */
const RUNS_PER_PAGE = 20;
const SHOWN_CHARS = 160;

function resultText({ result }: RunView): string {
  if (result === null || typeof result === 'string') return result ?? '';
  const verdict = result.outcome ? `Grade: ${result.outcome}` : `Settled as ${result.valid ? 'valid' : 'invalid'}`;
  return `${verdict}. ${result.agentResult ?? ''}`;
}

function Outcome({ run }: { run: RunView }) {
  const postError = run.onFinish?.attempts.at(-1)?.error;
  return (
    <>
      <p class={run.error ? 'failing' : undefined}>
        {waitText(run) ?? shorten(run.error?.message ?? resultText(run), SHOWN_CHARS)}
      </p>
      {postError && <p class="failing">Not posted: {postError}</p>}
    </>
  );
}

function RunRow({ run }: { run: RunView }) {
  const { automationId, id, number, startedAt, finishedAt } = run;
  const own = path`/api/automations/${automationId}/runs/${id}`;
  const replay = async () =>
    `Queued run ${(await send<{ run: RunView }>('POST', `${own}/replay`)).run.number}, a replay of run ${number}.`;
  const cancel = () => send('POST', `${own}/cancel`).then(() => `Asked run ${number} to stop.`);
  return (
    <tr>
      <td>
        <button type="button" class="link" onClick={() => showRun(automationId, id)}>
          Run {number}
        </button>
      </td>
      <td>
        <RunStatus run={run} />
      </td>
      <td class="tight">{causeText(run)}</td>
      <td class="muted">{dateAndTime(run.createdAt)}</td>
      <td class="tight">{startedAt && finishedAt && duration(Date.parse(finishedAt) - Date.parse(startedAt))}</td>
      <td class="tight">{run.payloadBytes !== null && bytes(run.payloadBytes)}</td>
      <td class="rest">
        <Outcome run={run} />
      </td>
      <td class="tight">
        {/* Keyed apart, so that the focus on Cancel never passes to Replay. */}
        {finishedAt ? (
          <ActionButton key="replay" work={replay} label={`Replay run ${number}`}>
            Replay
          </ActionButton>
        ) : (
          <ActionButton key="cancel" work={cancel} label={`Cancel run ${number}`}>
            Cancel
          </ActionButton>
        )}
      </td>
    </tr>
  );
}

const VIEWS: Record<string, object> = { failed: { status: 'failed' }, unposted: { post: 'failing' } };

export function Runs({ automation: { id, onFinish } }: { automation: AutomationView }) {
  const paging = usePaging<string>();
  const unposted = onFinish && { 'Not posted': 'unposted' };
  const view = VIEWS[params.use().show ?? ''];
  const query = { cursor: paging.cursor, limit: RUNS_PER_PAGE, ...view };
  const history = useGet<ResultOf<'listRuns'>>(path`/api/automations/${id}/runs`, 1500, query);
  const aside = (
    <>
      <FilterButtons choices={{ Failed: 'failed', ...unposted }} />
      <Pager paging={paging} older={history.data?.next} />
    </>
  );
  return (
    <Card title="Runs" aside={aside}>
      <Loaded from={history}>
        {({ runs }) =>
          runs.length === 0 ? (
            <Empty title={view ? 'No such runs' : 'No runs yet'}>{!view && 'Start one with Run now.'}</Empty>
          ) : (
            <div class="folding">
              <Table columns={['Run', 'Status', 'Cause', 'Created', 'Took', 'Payload', 'Result', 'Action']}>
                {runs.map((run) => (
                  <RunRow key={run.id} run={run} />
                ))}
              </Table>
            </div>
          )
        }
      </Loaded>
    </Card>
  );
}
