import type { AutomationView } from '../../../api/automations/views.ts';
import { shorten } from '../../../triggers/labels.ts';
import type { ResultOf } from '../api.ts';
import { count, dateAndTime } from '../format.ts';
import { useGet } from '../resource.ts';
import { href, params } from '../route.ts';
import { FilterButtons } from '../ui/filters.tsx';
import { Page, Table } from '../ui/page.tsx';
import { PAGE_SIZE, Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { triggerText } from './describe.ts';
import { NewAutomation } from './editor.tsx';
import { AutomationStatus } from './status.tsx';

const SHOWN_CHARS = 200;

function AutomationRow({ automation }: { automation: AutomationView }) {
  const { id, name, agent, waiting, nextRunAt, failure, warnings } = automation;
  const failureText = failure && `${dateAndTime(failure.at)} · ${shorten(failure.message, SHOWN_CHARS)}`;
  return (
    <tr>
      <td>
        <a href={href('automations', id)}>{name}</a>
      </td>
      <td>
        <AutomationStatus automation={automation} />
      </td>
      <td class="rest">
        <p>{triggerText(automation)}</p>
        {nextRunAt && <p class="muted">Next run {dateAndTime(nextRunAt)}</p>}
        {failure && <p class="failing">{failureText}</p>}
        {warnings.map((warning) => (
          <p key={warning} class="warning">
            {warning}
          </p>
        ))}
      </td>
      <td data-label="Agent">{agent}</td>
      <td data-label="Runs waiting">{count(waiting)}</td>
    </tr>
  );
}

export function AutomationList() {
  const paging = usePaging<string>();
  const { cursor } = paging;
  const view = params.use().show === 'failed' ? { failing: 'true' } : undefined;
  const list = useGet<ResultOf<'listAutomations'>>('/api/automations', 3000, { cursor, limit: PAGE_SIZE, ...view });
  const actions = list.data && (
    <>
      {(view || list.data.automations.length > 0) && <FilterButtons choices={{ Failing: 'failed' }} />}
      <Pager paging={paging} older={list.data.next} />
      <NewAutomation agents={list.data.agents} receivers={list.data.receivers} />
    </>
  );
  return (
    <Page title="Automations" actions={actions}>
      <section class="card folding">
        <Loaded from={list}>
          {({ automations }) =>
            automations.length === 0 ? (
              <Empty title={view ? 'No automation is failing' : 'No automations'}>
                {!view && 'An automation starts an agent run from a webhook or a schedule.'}
              </Empty>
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
