-- For showing a step while it runs.
alter table intents add column started_at timestamptz not null default clock_timestamp();

-- What the last settle found, if it found a problem, and why the last edit of the config file was refused.
alter table env_heads add column settled json, add column refused_edit json;

-- The calls that came nearest to matching each trigger.
create table near_misses (
  env text,
  key integer,
  misses json not null,
  primary key (env, key),
  foreign key (env, key) references triggers on delete cascade
);
