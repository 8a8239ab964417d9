-- A site's or server's process and folder, which a worker keeps for one env. One with no env waits in its pool.
create table copies (
  id text primary key,
  pool text not null,
  -- What its programs are given as ROLLOUT_ID.
  name text not null,
  env text,
  has_workflow boolean not null default false,
  owner text,
  lease_until timestamptz,
  -- Unique, so that two workers on one machine never give their programs the same one.
  port integer unique,
  address json,
  is_released boolean not null default false,
  ended_at timestamptz,
  failure text,
  is_destroyed boolean not null default false,
  created_at timestamptz not null default now()
);
create index on copies (pool);
create index on copies (env);
