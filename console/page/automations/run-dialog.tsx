import type { RunFile, RunView } from '../../../api/automations/views.ts';
import type { Problem } from '../../../triggers/shapes.ts';
import { get, path, type ResultOf } from '../api.ts';
import { asText, bytes, dateAndTime, plural } from '../format.ts';
import { useGet } from '../resource.ts';
import { href } from '../route.ts';
import { ActionButton } from '../ui/buttons.tsx';
import { Report } from '../ui/dialog.tsx';
import { WorkflowLink } from '../ui/links.tsx';
import { Badge } from '../ui/page.tsx';
import { Failure, Loaded } from '../ui/states.tsx';
import { causeText, nextTryText, waitText } from './describe.ts';
import { RunStatus } from './status.tsx';

type Props = { run: RunView };
type RolloutResult = Exclude<RunView['result'], string | null>;

/** Opens a run, or with none closes it. Any query in the address stays, so the list behind keeps its place. */
export const showRun = (automationId: string, ...runId: string[]): void =>
  location.assign(href('automations', automationId, ...runId) + location.hash.replace(/^[^?]*/, ''));

function RolloutReport({ result }: { result: RolloutResult }) {
  const { outcome, reward, valid, agentResult, checks = [], problems } = result;
  return (
    <>
      <p>
        <strong>{outcome ? 'Grade' : 'Rollout'}</strong> <Badge>{outcome ?? (valid ? 'valid' : 'invalid')}</Badge>
        {typeof reward === 'number' && <span class="muted"> Reward {reward}</span>}
      </p>
      {agentResult && <pre class="result">{agentResult}</pre>}
      {(problems as Problem[]).map(({ trigger_id, detail }, index) => (
        <Failure key={index} message={trigger_id ? `${trigger_id}: ${detail}` : detail} />
      ))}
      {checks.map(({ holds, wanted, found }, index) => (
        <p key={index}>
          <Badge>{holds ? 'holds' : 'fails'}</Badge> {wanted} {!holds && <span class="muted">Found: {found}</span>}
        </p>
      ))}
      <details>
        <summary>The report as JSON</summary>
        <pre class="result">{asText(result)}</pre>
      </details>
    </>
  );
}

async function download({ automationId, id }: RunView, { number, name }: RunFile): Promise<void> {
  const { file } = await get<ResultOf<'getRunFile'>>(
    path`/api/automations/${automationId}/runs/${id}/files/${`${number}`}`,
  );
  const content = Uint8Array.from(atob(file.base64), (byte) => byte.charCodeAt(0));
  // Not under the agent's own type, which could have the browser open it as one of our pages.
  const address = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href: address, download: name }).click();
  URL.revokeObjectURL(address);
}

const Files = ({ run }: Props) => (
  <>
    {run.files.map((file) => (
      <p key={file.number} class="cluster">
        <ActionButton work={() => download(run, file)} label={`Download ${file.name}`}>
          Download
        </ActionButton>
        {file.name} <span class="muted">{bytes(file.bytes)}</span>
      </p>
    ))}
  </>
);

function Post({ run: { onFinish } }: Props) {
  if (!onFinish) return null;
  return (
    <section class="attempts">
      <h3>
        Post of the result: {onFinish.status}.{nextTryText(onFinish.nextTryAt)}
      </h3>
      {onFinish.attempts.map(({ at, url, status, error }, index) => (
        <p key={index}>
          <span class={error ? 'failing' : undefined}>
            {dateAndTime(at)} · {error ?? `the receiver answered HTTP ${status}`}
          </span>
          <span class="muted">{url}</span>
        </p>
      ))}
    </section>
  );
}

function RunDetails({ run }: Props) {
  const { result, error, rolloutId } = run;
  const report = typeof result === 'string' ? null : result;
  return (
    <div class="stack run">
      <div class="facts">
        <RunStatus run={run} />
        <span>{causeText(run)}</span>
        <span>{dateAndTime(run.createdAt)}</span>
        <span>{plural(run.attempts, 'attempt')}</span>
        {run.replayOfNumber && (
          <a href={href('automations', run.automationId, `${run.replayOf}`)}>Open run {run.replayOfNumber}</a>
        )}
        {rolloutId && report?.outcome && <a href={href('episodes', rolloutId)}>Its episode</a>}
        {rolloutId && !report?.outcome && <a href={href('envs', rolloutId)}>Its rollout</a>}
        {run.attempts > 0 && <WorkflowLink id={run.workflowId} />}
      </div>
      {run.wait && <p class="caution">{waitText(run)}</p>}
      {error && <Failure message={`${error.code}: ${error.message}`} />}
      {report ? <RolloutReport result={report} /> : result && <pre class="result">{result as string}</pre>}
      {run.resultTruncated && <p class="muted">The agent's answer was longer, and was cut.</p>}
      <Files run={run} />
      <Post run={run} />
    </div>
  );
}

export function RunDialog({ automationId, runId }: { automationId: string; runId: string }) {
  const found = useGet<ResultOf<'getRun'>>(path`/api/automations/${automationId}/runs/${runId}`, 1500);
  return (
    <Report title={`Run ${found.data?.run.number ?? ''}`} onClose={() => showRun(automationId)}>
      <Loaded from={found}>{({ run }) => <RunDetails run={run} />}</Loaded>
    </Report>
  );
}
