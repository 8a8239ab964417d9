import { useState } from 'preact/hooks';
import type { ResultOf } from '../api.ts';
import { dateAndTime } from '../format.ts';
import { useGet } from '../resource.ts';
import { href } from '../route.ts';
import { Badge, Page, Table } from '../ui/page.tsx';
import { PAGE_SIZE, Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';

const FILTERS = { All: undefined, Pass: 'pass', Fail: 'fail', Invalid: 'invalid' };

export function EpisodeList() {
  const [outcome, setOutcome] = useState<string>();
  const paging = usePaging<string>();
  const list = useGet<ResultOf<'listEpisodes'>>('/api/episodes', 3000, {
    outcome,
    cursor: paging.cursor,
    limit: PAGE_SIZE,
  });
  const choose = (value?: string): void => {
    setOutcome(value);
    paging.setTrail([]);
  };
  return (
    <Page title="Episodes">
      <section class="card">
        <header class="bar">
          <fieldset class="segments" aria-label="Show">
            {Object.entries(FILTERS).map(([text, value]) => (
              <button key={text} type="button" aria-pressed={outcome === value} onClick={() => choose(value)}>
                {text}
              </button>
            ))}
          </fieldset>
          <span class="grow" />
          <Pager paging={paging} older={list.data?.next} />
        </header>
        <Loaded from={list}>
          {({ episodes }) =>
            episodes.length === 0 ? (
              <Empty title="No episodes">A run is kept as one when it is finished, expires or is reset.</Empty>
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
                      <Badge>{episode.outcome ?? 'not graded'}</Badge>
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
