import type { ResultOf } from '../api.ts';
import { count, dateAndTime, plural } from '../format.ts';
import { useGet } from '../resource.ts';
import { href, params } from '../route.ts';
import { FilterButtons, Search, useSearch } from '../ui/filters.tsx';
import { Table } from '../ui/page.tsx';
import { PAGE_SIZE, Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { ProblemCount, problemText } from './problems.tsx';

type Listed = ResultOf<'listEnvs'>['envs'][number];

const COLUMNS = { env: ['Env', 'Sites', 'Rollouts', 'Created'], rollout: ['Rollout', 'Of env', 'Role', 'Created'] };

const HINTS = {
  env: 'Describe one in the config file, or PUT it to /api/envs/<id>.',
  rollout: "A rollout is an isolated copy of an env. Make one with New rollout on the env's page.",
};

export const rolloutIdIn = (text = ''): string | undefined => /\br[\da-f]{32}\b/.exec(text)?.[0];

/** An address names its env after `/envs/`, or in a host name after the site's. */
const envIdIn = (text = ''): string | undefined =>
  (/\/envs\/([\w-]+)/.exec(text) ?? /^https?:\/\/[\w-]+\.([\w-]+)\.localhost/.exec(text))?.[1];

export const EndedRollout = ({ id }: { id: string }) => (
  <>
    A rollout that has ended is kept as <a href={href('episodes', id)}>an episode</a>.
  </>
);

const EnvRow = ({ env }: { env: Listed }) => (
  <tr>
    <td>
      <a class="mono" href={href('envs', env.id)}>
        {env.id}
      </a>{' '}
      <ProblemCount count={env.problems?.count ?? 0} />
      {env.problems && <p class="cause">{problemText(env.problems.first)}</p>}
    </td>
    <td class={env.parent && 'tight'}>{env.parent ?? Object.keys(env.sites).join(', ')}</td>
    <td class="tight">{env.parent ? (env.role ?? 'default') : count(env.rollouts)}</td>
    <td class="muted">{dateAndTime(env.created_at)}</td>
  </tr>
);

export function EnvList({ kind: listed, parent }: { kind: 'env' | 'rollout'; parent?: string }) {
  const typed = useSearch();
  const rolloutId = rolloutIdIn(typed);
  const kind = rolloutId ? 'rollout' : listed;
  const search = typed?.includes('/') ? (rolloutId ?? envIdIn(typed) ?? typed) : typed;
  const failed = params.use().show === 'failed' ? 'true' : undefined;
  const paging = usePaging();
  const offset = Number(paging.cursor ?? 0);
  const query = { kind, parent, search, failed, offset, order: 'newest', limit: PAGE_SIZE };
  const list = useGet<ResultOf<'listEnvs'>>('/api/envs', 3000, query);
  const total = list.data?.total ?? 0;
  const nothing =
    search || failed ? (
      <Empty title={`No ${kind} ${failed ? 'with a problem was found' : 'has that in its id'}`}>
        {rolloutId && <EndedRollout id={rolloutId} />}
      </Empty>
    ) : (
      <Empty title={`No ${kind}s`}>{HINTS[kind]}</Empty>
    );
  return (
    <section class="card">
      <header class="bar">
        <Search label="Find by id or address" />
        <FilterButtons choices={{ 'With problems': 'failed' }} />
        {list.data && <span class="muted grow">{plural(total, kind)}</span>}
        <Pager paging={paging} older={offset + PAGE_SIZE < total ? String(offset + PAGE_SIZE) : undefined} />
      </header>
      <Loaded from={list}>
        {({ envs }) =>
          envs.length === 0 ? (
            nothing
          ) : (
            <Table columns={COLUMNS[kind]}>
              {envs.map((env) => (
                <EnvRow key={env.id} env={env} />
              ))}
            </Table>
          )
        }
      </Loaded>
    </section>
  );
}
