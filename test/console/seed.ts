// Rows written straight to Postgres, since making this many through the API takes minutes.

/** Gives the env `count` rollouts, of which one is real. */
export async function seedRollouts(db, env, count) {
  const { id } = await env.rollout();
  await db.query(
    `with copies as (
       insert into envs (ref, id, parent, version, triggers_version, setup, live, created_at)
       select ref || n, id || '-' || n, parent, version, triggers_version, setup, live, created_at + n * interval '1 us'
       from envs, generate_series(1, $2::int - 1) n where id = $1 returning ref)
     insert into env_heads (env) select ref from copies`,
    [id, count],
  );
  return id;
}

/** Fills the firing log of an env with no triggers: trigger `t<n>` fired, for n from 1 to `count`, but `failing` failed. */
export async function seedEvents(db, env, count, failing) {
  await env.settle();
  await db.query(
    `with head as (update env_heads set logged = $2::int where env = (select ref from envs where id = $1) returning env)
     insert into events (env, number, entry, fields)
     select env, n, 0, (select row_to_json(line) from (
       select now() + n * interval '10 ms' as ts, case n when $3 then 'failed' else 'fired' end as kind,
         't' || n as trigger_id, 1 as fire_count) line)
     from head, generate_series(1, $2::int) n`,
    [env.id, count, failing],
  );
}
