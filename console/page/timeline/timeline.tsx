import { useEffect, useMemo, useRef } from 'preact/hooks';
import type { EnvDetail, EnvStatus } from '../../../api/shapes.ts';
import { get, PAST_THE_END, path, type Query, type ResultOf } from '../api.ts';
import { plural, timeOfDay } from '../format.ts';
import { outage } from '../health.tsx';
import { useResource } from '../resource.ts';
import { params, setParams } from '../route.ts';
import { FilterButtons, FilterChip, Search, useSearch } from '../ui/filters.tsx';
import { Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { BurstRows } from './bursts.tsx';
import { cursorOf, type Position, pageOf, positionIn, queryBefore, type TimelinePage } from './pages.ts';
import { burstsOf, ROW_FILTERS, rowsOf, runningRows, shownBy } from './rows.ts';

interface Reading {
  page: TimelinePage;
  /** The filter and the position that it was read for. */
  view: string;
  /** The logs' lengths and last event, and since when they have been so. */
  head: string;
  since: number;
  /** The page was read long enough after that to be complete. */
  isSettled: boolean;
}

/** A hold is stored after its events, and adds none of its own. */
const HOLD_LAG_MS = 3000;

/** While nothing happens, this fetches one event and not the page. */
async function read(id: string, filter: Query, end?: Position, last?: Reading): Promise<Reading> {
  const timeline = (query: Query) => get<ResultOf<'timeline'>>(path`/envs/${id}/timeline`, query);
  const head = JSON.stringify(await timeline({ lines: PAST_THE_END, limit: 1 }));
  const since = head === last?.head ? last.since : Date.now();
  if (head === last?.head && last.isSettled) return last;
  const isSettled = Date.now() - since > HOLD_LAG_MS;
  const page = pageOf(await timeline({ ...filter, ...queryBefore(end) }), end);
  return { page, view: JSON.stringify([filter, end]), head, since, isSettled };
}

/** A place in the logs means nothing once a reset or a clear has emptied them. */
function useNewestOnceEmptied(resets?: number, end?: Position, total?: Position): void {
  const seen = useRef(resets);
  const isPastTheEnd = end && total && (end.events > total.events || end.lines > total.lines);
  useEffect(() => {
    if (isPastTheEnd || (seen.current ?? resets) !== resets) setParams({ until: null });
    seen.current = resets;
  }, [resets, isPastTheEnd]);
}

export function Timeline({ env, status }: { env: EnvDetail; status?: EnvStatus }) {
  const { show, trigger, until } = params.use();
  const search = useSearch();
  const filter = { ...(show === 'failed' ? { failed: 'true' } : { actor: show }), trigger, until, search };
  const isFiltered = Object.values(filter).some(Boolean);
  const paging = usePaging();
  const end = positionIn(paging.cursor);
  const view = JSON.stringify([filter, end]);
  const reading = useResource<Reading>((last) => read(env.id, filter, end, last), [view], 1000);
  const page = reading.data?.page;
  useNewestOnceEmptied(status?.resets, end, reading.data?.view === view ? page?.total : undefined);

  const isNewest = !end && !until;
  const running = isNewest && !search ? status?.running.filter((each) => !trigger || each.trigger_id === trigger) : [];
  const logged = useMemo(() => (page ? rowsOf(page) : []), [page]);
  const bursts = burstsOf([...logged, ...runningRows(running ?? [], logged)].filter(shownBy(show)));
  const isStalled = outage.use() !== undefined;
  const state = reading.error ? 'Offline' : isStalled ? 'Stalled' : isNewest ? 'Live' : 'Earlier';
  const soughtAt = Date.parse(until ?? '') || undefined;
  return (
    <section class="card timeline" aria-label="Timeline">
      <header class="bar">
        <span class="live" data-state={state}>
          {state}
        </span>
        <span class="muted grow">
          {page && `${plural(page.total.events, 'event')} · ${plural(page.total.lines, 'trajectory line')}`}
        </span>
        {trigger && <FilterChip name="trigger" text={`Trigger ${trigger}`} />}
        {until && <FilterChip name="until" text={`Up to ${soughtAt ? timeOfDay(soughtAt) : until}`} />}
        <Search label="Search the timeline" />
        <FilterButtons choices={ROW_FILTERS} />
        <Pager paging={paging} older={page?.older && cursorOf(page.older)} />
      </header>
      <Loaded from={reading}>
        {({ view: shown }) =>
          bursts.length > 0 ? (
            // Each view begins at its newest row, wherever the last was scrolled to.
            <div class="rows" key={shown}>
              <div>
                {bursts.map((burst, index) => (
                  // The oldest burst loses its first rows as new ones come.
                  <BurstRows
                    key={index === 0 && page?.older ? 'cut' : burst.rows[0]?.key}
                    burst={burst}
                    workflowId={env.workflow_id}
                    soughtAt={soughtAt}
                  />
                ))}
              </div>
            </div>
          ) : isFiltered ? (
            <Empty title="Nothing here passes the filter" />
          ) : (
            <Empty title="Nothing has happened yet">
              Tool calls and fires appear as they happen.
              {!env.parent && ' Website requests do too, in rollouts and in envs with record: true.'}
            </Empty>
          )
        }
      </Loaded>
    </section>
  );
}
