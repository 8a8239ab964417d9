import { useMemo, useState } from 'preact/hooks';
import type { EnvDetail } from '../../../api/shapes.ts';
import { get, PAST_THE_END, path, type ResultOf } from '../api.ts';
import { asText, dateAndTime, duration, plural, timeOfDay } from '../format.ts';
import { useResource } from '../resource.ts';
import { WorkflowLink } from '../ui/links.tsx';
import { Badge } from '../ui/page.tsx';
import { Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { type Position, pageOf, queryBefore, type TimelinePage } from './pages.ts';
import { type Burst, burstsOf, type Row, rowsOf } from './rows.ts';

interface Reading {
  page: TimelinePage;
  /** The logs' lengths and last event, and since when they have been so. */
  head: string;
  since: number;
  /** The page was read long enough after that to be complete. */
  isSettled: boolean;
}

/** A hold is stored after its events, and adds none of its own. */
const HOLD_LAG_MS = 3000;
const FILTERS = { All: undefined, Agent: 'agent', World: 'world' };

/** While nothing happens, this fetches one event and not the page. */
async function read(id: string, end?: Position, last?: Reading): Promise<Reading> {
  const timeline = (query: Record<string, number>) => get<ResultOf<'timeline'>>(path`/envs/${id}/timeline`, query);
  const head = JSON.stringify(await timeline({ lines: PAST_THE_END, limit: 1 }));
  const since = head === last?.head ? last.since : Date.now();
  if (head === last?.head && last.isSettled) return last;
  const isSettled = Date.now() - since > HOLD_LAG_MS;
  return { page: pageOf(await timeline(queryBefore(end)), end), head, since, isSettled };
}

function TimelineRow({ row, burst, workflowId }: { row: Row; burst: Burst; workflowId?: string }) {
  const [isOpen, setOpen] = useState(false);
  const percent = (ms: number) => `${(100 * ms) / Math.max(burst.end - burst.start, 1)}%`;
  const mark = { left: percent(row.start - burst.start), width: percent(row.ms ?? 0) };
  return (
    <details
      class={`row ${row.actor}${row.hasFailed ? ' failed' : ''}`}
      data-kind={row.kind}
      onToggle={({ currentTarget }) => setOpen(currentTarget.open)}
    >
      <summary>
        <time class="muted mono">{timeOfDay(row.start)}</time>
        <Badge>{row.actor}</Badge>
        <span class="kind">{row.kind}</span>
        <span class="what">
          {row.hasFailed && <Badge>failed</Badge>}
          <span class="label mono">
            {row.trigger && <b>{row.trigger}</b>} {row.label}
          </span>
          {row.runId && workflowId && <WorkflowLink id={workflowId} runId={row.runId} />}
        </span>
        <span class="track">
          <span class={row.ms === undefined ? 'instant' : 'span'} style={mark} />
        </span>
        <span class="took mono">{row.ms !== undefined && duration(row.ms)}</span>
      </summary>
      {isOpen && <pre>{asText(row.entry)}</pre>}
    </details>
  );
}

export const BurstRows = ({ burst, workflowId }: { burst: Burst; workflowId?: string }) => (
  <div class="burst">
    <div class="scale">
      <span>{dateAndTime(burst.start)}</span>
      {burst.end > burst.start && (
        <span class="axis">
          <span>0</span>
          <span>{duration(burst.end - burst.start)}</span>
        </span>
      )}
    </div>
    {burst.rows.map((row) => (
      <TimelineRow key={row.key} row={row} burst={burst} workflowId={workflowId} />
    ))}
  </div>
);

export function Timeline({ env }: { env: EnvDetail }) {
  const paging = usePaging<Position>();
  const [actor, setActor] = useState<string>();
  const reading = useResource<Reading>((last) => read(env.id, paging.cursor, last), [paging.cursor], 1000);
  const page = reading.data?.page;
  const bursts = useMemo(
    () => burstsOf((page ? rowsOf(page) : []).filter((row) => !actor || row.actor === actor)),
    [page, actor],
  );
  const isLive = !paging.cursor && !reading.error;
  return (
    <section class="card timeline" aria-label="Timeline">
      <header class="bar">
        <span class={isLive ? 'live on' : 'live'}>{isLive ? 'Live' : reading.error ? 'Offline' : 'Earlier'}</span>
        <span class="muted grow">
          {page && `${plural(page.total.events, 'event')} · ${plural(page.total.lines, 'trajectory line')}`}
        </span>
        <fieldset class="segments" aria-label="Show">
          {Object.entries(FILTERS).map(([text, value]) => (
            <button key={text} type="button" aria-pressed={actor === value} onClick={() => setActor(value)}>
              {text}
            </button>
          ))}
        </fieldset>
        <Pager paging={paging} older={page?.older} />
      </header>
      <Loaded from={reading}>
        {() =>
          bursts.length === 0 ? (
            <Empty title={actor ? `Nothing from the ${actor} here` : 'Nothing has happened yet'}>
              Tool calls and fires appear as they happen.
              {!env.parent && ' Website requests do too, in rollouts and in envs with record: true.'}
            </Empty>
          ) : (
            <div class="rows">
              <div>
                {bursts.map((burst, index) => (
                  // The oldest burst loses its first rows as new ones come.
                  <BurstRows
                    key={index === 0 && page?.older ? 'cut' : burst.rows[0]?.key}
                    burst={burst}
                    workflowId={env.workflow_id}
                  />
                ))}
              </div>
            </div>
          )
        }
      </Loaded>
    </section>
  );
}
