import { useMemo } from 'preact/hooks';
import type { Episode } from '../../../api/episodes.ts';
import type { TrajectoryLine } from '../../../api/shapes.ts';
import { getLines, path } from '../api.ts';
import { Problems } from '../envs/problems.tsx';
import { Site } from '../envs/sites.tsx';
import { dateAndTime } from '../format.ts';
import { useGet, useResource } from '../resource.ts';
import { params } from '../route.ts';
import { BurstRows } from '../timeline/bursts.tsx';
import { burstsOf, ROW_FILTERS, rowsOf, shownBy } from '../timeline/rows.ts';
import { FilterButtons } from '../ui/filters.tsx';
import { Badge, Card, Page } from '../ui/page.tsx';
import { useSome } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { OutcomeBadge } from './list.tsx';

const MAX_TRAJECTORY_CHARACTERS = 8_000_000;
/** An episode never changes. */
const RARELY_MS = 3_600_000;

const Checks = ({ episode: { checks, metrics, prompt, answer } }: { episode: Episode }) => (
  <Card title="Checks">
    {checks.length === 0 && <Empty title="Nothing was checked" />}
    {checks.map(({ holds, wanted, found, nearest }, index) => (
      <article key={index} class="change">
        <header>
          <Badge>{holds ? 'holds' : 'fails'}</Badge> {wanted}
        </header>
        <p class="muted">Found: {found}</p>
        {nearest && <p class="muted">Nearest: {nearest}</p>}
      </article>
    ))}
    {Object.entries({ Prompt: prompt, Answer: answer, ...metrics }).map(
      ([name, value]) =>
        value !== null && (
          <article key={name} class="change">
            <h3>{name}</h3>
            <p class="lines">{String(value)}</p>
          </article>
        ),
    )}
  </Card>
);

function Story({ episode: { id, events, events_dropped } }: { episode: Episode }) {
  const target = path`/api/episodes/${id}/trajectory`;
  const trajectory = useResource(() => getLines<TrajectoryLine>(target, MAX_TRAJECTORY_CHARACTERS), [], RARELY_MS);
  const { lines = [], isWhole = true } = trajectory.data ?? {};
  const { show } = params.use();
  const all = useMemo(() => rowsOf({ events, lines }), [events, trajectory.data]);
  const [rows, more] = useSome(all.filter(shownBy(show)));
  const isCut = !isWhole || events_dropped > 0;
  return (
    <section class="card timeline" aria-label="Timeline">
      <header class="bar">
        <h2 class="grow">Timeline</h2>
        {isCut && <span class="warning">Only a part is shown. `stagecue episode export` gives the rest.</span>}
        <FilterButtons choices={ROW_FILTERS} />
      </header>
      <Loaded from={trajectory}>
        {() =>
          rows.length === 0 ? (
            <Empty title={show ? 'Nothing here passes the filter' : 'Nothing happened'} />
          ) : (
            burstsOf(rows).map((burst) => <BurstRows key={burst.rows[0]?.key} burst={burst} />)
          )
        }
      </Loaded>
      {more}
    </section>
  );
}

const Facts = ({ episode: { id, env, ended_at, ended_by, labels } }: { episode: Episode }) => (
  <>
    <span class="mono">{id}</span>
    <span>Env {env}</span>
    <span>
      Ended {dateAndTime(ended_at)} by {ended_by}
    </span>
    {Object.entries(labels).map(([name, value]) => (
      <span key={name}>
        {name}: {value}
      </span>
    ))}
  </>
);

export function EpisodePage({ id }: { id: string }) {
  const read = useGet<Episode>(path`/api/episodes/${id}`, RARELY_MS);
  const { data } = read;
  return (
    <Page
      title={data?.task ?? 'Episode'}
      badge={data && <OutcomeBadge episode={data} />}
      facts={data && <Facts episode={data} />}
    >
      <Loaded from={read}>
        {(episode) => (
          <>
            <Problems problems={episode.problems} />
            <div class="beside">
              <Checks episode={episode} />
              <Story episode={episode} />
            </div>
            {Object.entries(episode.sites).map(([name, report]) => (
              <Site key={name} name={name} report={report} />
            ))}
          </>
        )}
      </Loaded>
    </Page>
  );
}
