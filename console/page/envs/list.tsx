import { useState } from 'preact/hooks';
import type { ResultOf } from '../api.ts';
import { count, dateAndTime, plural } from '../format.ts';
import { useGet } from '../resource.ts';
import { href } from '../route.ts';
import { Table } from '../ui/page.tsx';
import { PAGE_SIZE, Pager, usePaging } from '../ui/pager.tsx';
import { Empty, Loaded } from '../ui/states.tsx';

type Listed = ResultOf<'listEnvs'>['envs'][number];

const COLUMNS = { env: ['Env', 'Sites', 'Rollouts', 'Created'], rollout: ['Rollout', 'Of env', 'Role', 'Created'] };

const HINTS = {
  env: 'Describe one in the config file, or PUT it to /api/envs/<id>.',
  rollout: "A rollout is an isolated copy of an env. Make one with New rollout on the env's page.",
};

const EnvRow = ({ env }: { env: Listed }) => (
  <tr>
    <td>
      <a class="mono" href={href('envs', env.id)}>
        {env.id}
      </a>
    </td>
    <td>{env.parent ?? Object.keys(env.sites).join(', ')}</td>
    <td>{env.parent ? (env.role ?? 'default') : count(env.rollouts)}</td>
    <td class="muted">{dateAndTime(env.created_at)}</td>
  </tr>
);

export function EnvList({ kind, parent }: { kind: 'env' | 'rollout'; parent?: string }) {
  const [search, setSearch] = useState<string>();
  const paging = usePaging<number>();
  const offset = paging.cursor ?? 0;
  const query = { kind, parent, search, offset, order: 'newest', limit: PAGE_SIZE };
  const list = useGet<ResultOf<'listEnvs'>>('/api/envs', 3000, query);
  const total = list.data?.total ?? 0;
  return (
    <section class="card">
      <header class="bar">
        <input
          type="search"
          aria-label="Find by id"
          placeholder="Find by id"
          maxLength={100}
          onInput={({ currentTarget }) => {
            setSearch(currentTarget.value.trim() || undefined);
            paging.setTrail([]);
          }}
        />
        {list.data && <span class="muted grow">{plural(total, kind)}</span>}
        <Pager paging={paging} older={offset + PAGE_SIZE < total ? offset + PAGE_SIZE : undefined} />
      </header>
      <Loaded from={list}>
        {({ envs }) =>
          envs.length === 0 ? (
            <Empty title={search ? `No ${kind} has that in its id` : `No ${kind}s`}>{!search && HINTS[kind]}</Empty>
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
