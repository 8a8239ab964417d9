import type { EpisodeSummary } from '../../../api/episodes.ts';
import type { ResultOf } from '../api.ts';
import { dateAndTime } from '../format.ts';
import { useGet } from '../resource.ts';
import { href, params } from '../route.ts';
import { FilterButtons } from '../ui/filters.tsx';
import { Badge, Page, Table } from '../ui/page.tsx';
import { PAGE_SIZE, Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';

const FILTERS = { Pass: 'pass', Fail: 'fail', Invalid: 'invalid' };

/** One that a reset ended has no grade, but may still have gone wrong. */
export const OutcomeBadge = ({ episode: { outcome, valid } }: { episode: EpisodeSummary }) => (
  <Badge tone={outcome ?? (valid ? undefined : 'failed')}>
    {outcome ?? (valid ? 'not graded' : 'not graded, with problems')}
  </Badge>
);

export function EpisodeList() {
  const { show: outcome } = params.use();
  const paging = usePaging();
  const list = useGet<ResultOf<'listEpisodes'>>('/api/episodes', 3000, {
    outcome,
    cursor: paging.cursor,
    limit: PAGE_SIZE,
  });
  return (
    <Page title="Episodes">
      <section class="card">
        <header class="bar">
          <FilterButtons choices={FILTERS} />
          <span class="grow" />
          <Pager paging={paging} older={list.data?.next} />
        </header>
        <Loaded from={list}>
          {({ episodes }) =>
            episodes.length === 0 ? (
              <Empty title={outcome ? 'No episode has that outcome' : 'No episodes'}>
                A run is kept as one when it is finished, expires or is reset.
              </Empty>
            ) : (
              <Table columns={['Episode', 'Outcome', 'Env', 'Ended']}>
                {episodes.map((episode) => (
                  <tr key={episode.id}>
                    <td>
                      <a class="mono" href={href('episodes', episode.id)}>
                        {episode.task ?? episode.id}
                      </a>
                    </td>
                    <td>
                      <OutcomeBadge episode={episode} />
                    </td>
                    <td>{episode.env}</td>
                    <td class="muted">
                      {dateAndTime(episode.ended_at)} by {episode.ended_by}
                    </td>
                  </tr>
                ))}
              </Table>
            )
          }
        </Loaded>
      </section>
    </Page>
  );
}
