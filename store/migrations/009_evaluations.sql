alter table automations add column task text;
-- The task that the run's rollout was made for, which a later change of the automation leaves as it is.
alter table runs add column rollout_task text;

-- An evaluation's runs wait in the queue of an automation with the same id, which the automation routes do not show.
alter table automations drop constraint automations_origin_check;
alter table automations add check (origin in ('api', 'config', 'retired', 'evaluation'));

create table evaluations (
  id uuid primary key references automations on delete cascade,
  tasks integer not null,
  attempts integer not null,
  retries integer not null,
  cancelled boolean not null default false
);

-- Each attempt has exactly one row that is not `replaced`, and only that row counts.
create table evaluation_runs (
  run_id uuid primary key references runs on delete cascade,
  evaluation_id uuid not null,
  task text not null,
  -- The task's place among the evaluation's tasks.
  position integer not null,
  attempt integer not null,
  -- How many invalid runs of this attempt came before.
  retried integer not null,
  replaced boolean not null default false,
  outcome text,
  -- The metrics and failed checks, which outlast the episode. Null if the run was not graded.
  findings json
);
create unique index on evaluation_runs (evaluation_id, task, attempt) where not replaced;
