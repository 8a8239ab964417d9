import type { AutomationView } from '../../../api/automations/views.ts';
import type { ResultOf } from '../api.ts';
import { count } from '../format.ts';
import { useGet } from '../resource.ts';
import { href } from '../route.ts';
import { Badge, Page, Table } from '../ui/page.tsx';
import { PAGE_SIZE, Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { triggerText } from './describe.ts';
import { NewAutomation } from './new-automation.tsx';

const AutomationRow = ({ automation }: { automation: AutomationView }) => (
  <tr>
    <td>
      <a href={href('automations', automation.id)}>{automation.name}</a>
    </td>
    <td>
      <Badge>{automation.paused ? 'paused' : 'active'}</Badge>
    </td>
    <td>{triggerText(automation.trigger)}</td>
    <td>{automation.agent}</td>
    <td>{count(automation.waiting)}</td>
  </tr>
);

export function AutomationList() {
  const paging = usePaging<string>();
  const { cursor } = paging;
  const list = useGet<ResultOf<'listAutomations'>>('/api/automations', 3000, { cursor, limit: PAGE_SIZE });
  const actions = list.data && (
    <>
      <Pager paging={paging} older={list.data.next} />
      <NewAutomation agents={list.data.agents} />
    </>
  );
  return (
    <Page title="Automations" actions={actions}>
      <section class="card">
        <Loaded from={list}>
          {({ automations }) =>
            automations.length === 0 ? (
              <Empty title="No automations">An automation starts an agent run from a webhook or a schedule.</Empty>
            ) : (
              <Table columns={['Name', 'Status', 'Started by', 'Agent', 'Runs waiting']}>
                {automations.map((automation) => (
                  <AutomationRow key={automation.id} automation={automation} />
                ))}
              </Table>
            )
          }
        </Loaded>
      </section>
    </Page>
  );
}
