-- An env's tasks as they were written, without their variants. `folder` is where a grader's command runs.
create table tasks (env text, name text, position integer not null, spec json not null, folder text, primary key (env, name));
create table task_variants (env text, name text, number integer, params json not null, primary key (env, name, number));

-- What a rollout was asked to start with, and the answer that it was finished with.
create table rollout_starts (env text primary key, start json not null, answer json);

create table episodes (
  number bigint generated always as identity primary key,
  id text not null unique,
  -- The id of the env, or of the rollout's parent. An episode outlives both.
  env_id text not null,
  task text,
  outcome text,
  labels jsonb not null,
  summary json not null,
  details json not null,
  expires_at timestamptz not null
);
create index on episodes (env_id, number);
create index on episodes (task, number);
create index on episodes (outcome, number);
create index on episodes using gin (labels jsonb_path_ops);
create index on episodes (expires_at);

-- An episode's trajectory as JSON lines, about a megabyte to a row.
create table episode_lines (
  episode bigint references episodes on delete cascade,
  part integer,
  lines text not null,
  primary key (episode, part)
);
