import type { EnvDetail, EnvStatus, Explanation } from '../../../api/shapes.ts';
import type { Miss } from '../../../triggers/shapes.ts';
import { path, type ResultOf } from '../api.ts';
import { dateAndTime, plural } from '../format.ts';
import { useGet } from '../resource.ts';
import { href, withParams } from '../route.ts';
import { runningLabel } from '../timeline/rows.ts';
import { Search, useSearch } from '../ui/filters.tsx';
import { Badge, Card, Table } from '../ui/page.tsx';
import { useSome } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { Problems } from './problems.tsx';

const NearMisses = ({ misses }: { misses: Miss[] }) => (
  <Table columns={['Near miss', 'Clause', 'Wanted', 'Got', 'Seen']}>
    {misses.map((miss) => (
      <tr key={`${miss.at} ${miss.call} ${miss.clause}`}>
        <td class="wide">
          <span class="mono">{miss.call}</span>
          {miss.hint && <div class="warning">{miss.hint}</div>}
        </td>
        <td class="mono">{miss.clause}</td>
        <td class="mono">{miss.wanted}</td>
        <td class="mono">{miss.got}</td>
        <td class="muted">{dateAndTime(miss.at)}</td>
      </tr>
    ))}
  </Table>
);

interface TriggerProps {
  envId: string;
  trigger: Explanation;
  status?: EnvStatus;
}

const problemsOf = ({ id }: Explanation, status?: EnvStatus) =>
  status?.problems.filter(({ trigger_id }) => trigger_id === id) ?? [];

function Trigger({ envId, trigger, status }: TriggerProps) {
  const problems = problemsOf(trigger, status);
  const running = status?.running.filter(({ trigger_id }) => trigger_id === trigger.id) ?? [];
  // "Armed" or a green "fired" would hide that something went wrong.
  const word = problems.length > 0 && trigger.status !== 'failed' ? `${trigger.status}, with problems` : trigger.status;
  return (
    <Card
      title={trigger.id}
      aside={
        <>
          <Badge tone={problems.length > 0 ? 'failed' : word}>{word}</Badge>
          <span class="muted last">{plural(trigger.fire_count, 'fire')}</span>
          <a href={withParams(href('envs', envId, 'timeline'), { trigger: trigger.id })}>Its rows</a>
        </>
      }
    >
      <Problems problems={problems} envId={envId} />
      <dl>
        <dt>When</dt>
        <dd class="mono">{trigger.label}</dd>
        <dt>Then</dt>
        <dd class="mono lines">{trigger.actions.join('\n') || 'no actions'}</dd>
        <dt>Status</dt>
        <dd>{trigger.explanation}</dd>
        {running.length > 0 && (
          <div>
            <dt>Now</dt>
            <dd class="mono lines warning">{[...new Set(running.map(runningLabel))].join('\n')}</dd>
          </div>
        )}
      </dl>
      {trigger.near_misses.length > 0 && <NearMisses misses={trigger.near_misses} />}
    </Card>
  );
}

export function Triggers({ env, status }: { env: EnvDetail; status?: EnvStatus }) {
  const explained = useGet<ResultOf<'explain'>>(path`/envs/${env.id}/triggers/explain`, 2000);
  const search = useSearch()?.toLowerCase() ?? '';
  const all = explained.data?.triggers ?? [];
  const found = all
    .filter(({ id, label, actions }) => [id, label, ...actions].join(' ').toLowerCase().includes(search))
    .sort((a, b) => problemsOf(b, status).length - problemsOf(a, status).length);
  const [shown, more] = useSome(found);
  return (
    <Loaded from={explained}>
      {() =>
        all.length === 0 ? (
          <Empty title="No triggers">Add some to the config file, or POST them to /triggers/register.</Empty>
        ) : (
          <>
            <div class="cluster">
              <Search label="Find a trigger" />
              <span class="muted">{plural(found.length, 'trigger')}</span>
            </div>
            {shown.map((trigger) => (
              <Trigger key={trigger.id} envId={env.id} trigger={trigger} status={status} />
            ))}
            {more}
          </>
        )
      }
    </Loaded>
  );
}
