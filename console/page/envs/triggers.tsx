import type { EnvDetail, Explanation } from '../../../api/shapes.ts';
import type { Miss } from '../../../triggers/shapes.ts';
import { path, type ResultOf } from '../api.ts';
import { dateAndTime, plural } from '../format.ts';
import { useGet } from '../resource.ts';
import { Badge, Card, Table } from '../ui/page.tsx';
import { useSome } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';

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

const Trigger = ({ trigger }: { trigger: Explanation }) => (
  <Card
    title={trigger.id}
    aside={
      <>
        <Badge>{trigger.status}</Badge>
        <span class="muted last">{plural(trigger.fire_count, 'fire')}</span>
      </>
    }
  >
    <dl>
      <dt>When</dt>
      <dd class="mono">{trigger.label}</dd>
      <dt>Then</dt>
      <dd class="mono lines">{trigger.actions.join('\n') || 'no actions'}</dd>
      <dt>Status</dt>
      <dd>{trigger.explanation}</dd>
    </dl>
    {trigger.near_misses.length > 0 && <NearMisses misses={trigger.near_misses} />}
  </Card>
);

export function Triggers({ env }: { env: EnvDetail }) {
  const explained = useGet<ResultOf<'explain'>>(path`/envs/${env.id}/triggers/explain`, 2000);
  const [shown, more] = useSome(explained.data?.triggers ?? []);
  return (
    <Loaded from={explained}>
      {() => (
        <>
          {shown.length === 0 && (
            <Empty title="No triggers">Add some to the config file, or POST them to /triggers/register.</Empty>
          )}
          {shown.map((trigger) => (
            <Trigger key={trigger.id} trigger={trigger} />
          ))}
          {more}
        </>
      )}
    </Loaded>
  );
}
