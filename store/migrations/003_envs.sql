-- JSON columns are `json`, never `jsonb`, and no query looks inside them: users' text may hold \u0000.

-- One counter for all envs. Its row lock makes versions commit in order, so "version > seen" misses nothing.
create table env_versions (version bigint not null, last_deletion bigint not null);
insert into env_versions values (0, 0);

create table envs (
  ref text primary key,
  id text not null,
  parent text,
  creation_key text,
  version bigint not null,
  triggers_version bigint not null,
  setup json not null,
  live json not null,
  -- A deleted env stays until its workflow and its sites have let go of it.
  deleted_at timestamptz,
  created_at timestamptz not null default now()
);
create unique index on envs (id) where deleted_at is null;
create unique index on envs (parent, creation_key) where deleted_at is null;
create index on envs (version);
create index on envs (deleted_at) where deleted_at is not null;

-- Every write to an env's other tables locks its row here first.
create table env_heads (
  env text primary key references envs,
  head bigint not null default 0,
  applied bigint not null default 0,
  logged bigint not null default 0,
  log_base bigint not null default 0,
  traced bigint not null default 0,
  summary json,
  -- When it was created or last reset.
  started_at timestamptz not null default now(),
  -- By when the workflow should have been heard from.
  due_at timestamptz,
  nudged_at timestamptz not null default now(),
  ttl interval,
  expires_at timestamptz
) with (fillfactor = 50);

create table checkpoints (env text primary key, applied bigint not null, state json not null);

create table triggers (
  env text,
  key integer,
  id text not null,
  spec json not null,
  declared boolean not null,
  progress json,
  spent boolean not null default false,
  primary key (env, key)
) with (fillfactor = 70);

create table journal (
  env text,
  seq bigint,
  -- A step's id for its outcome, so that a step has at most one.
  uid text not null,
  entry json not null,
  details json,
  primary key (env, seq),
  unique (env, uid)
);

-- What a trigger's templates need from the provoking call, kept until the fire ends.
create table fire_values (env text, key integer, cause bigint, vals json not null, primary key (env, key, cause));

-- A step that has been taken up and has no outcome yet. Only its owner may send it.
create table intents (
  env text,
  step text,
  key integer not null,
  owner text not null,
  lease_until timestamptz not null,
  note json,
  primary key (env, step)
);

create table events (
  env text,
  number bigint,
  entry bigint not null,
  source bigint,
  fields json not null,
  primary key (env, number)
);
create index on events (env, entry);

create table trajectory (
  env text,
  number bigint,
  batch text,
  source bigint,
  fields json not null,
  bytes integer generated always as (octet_length(fields::text)) stored,
  primary key (env, number)
);

create table holds (env text, seq bigint, fields json not null, primary key (env, seq));

create table notifications (
  env text,
  id text,
  number bigint generated always as identity,
  recipient text not null,
  at_micros double precision not null,
  item json not null,
  take_id text,
  primary key (env, id)
);

create table gateways (
  id text primary key,
  seen bigint not null,
  renewed_at timestamptz not null,
  -- Envs for which it may hold a detection or a log line that is not stored yet.
  attending text[] not null,
  dies_with_postgres boolean not null,
  -- Its host and port. A later gateway in the same place shows that it has ended.
  place text not null,
  -- It stopped reporting. It may be dead, or still serving where it cannot reach Postgres.
  lost boolean not null default false
);

-- Appends a batch. Gives the numbers of its first entry and its first trajectory line, or nulls if the env is gone.
-- Sending the same batch again, with `again`, stores nothing twice.
create function append_batch(
  p_env text, p_batch text, again boolean,
  entries json[], entry_details json[],
  value_entries integer[], value_keys integer[], value_list json[],
  line_count integer, lines json, hold_seqs bigint[], hold_list json[],
  out first_entry bigint, out first_line bigint
) language plpgsql as $$
declare
  current env_heads;
begin
  select * into current from env_heads where env = p_env for update;
  if not found then return; end if;
  if again then
    select seq into first_entry from journal where env = p_env and uid = p_batch || '.1';
    if line_count > 0 then
      select min(number) into first_line from trajectory where env = p_env and batch = p_batch;
    end if;
    if coalesce(first_entry, first_line) is not null then
      first_entry := coalesce(first_entry, 0);
      return;
    end if;
  end if;
  first_entry := current.head + 1;
  first_line := current.traced + 1;

  if cardinality(entries) > 0 then
    insert into journal (env, seq, uid, entry, details)
    select p_env, current.head + n, p_batch || '.' || n, entry, details
    from unnest(entries, entry_details) with ordinality as given (entry, details, n);
  end if;
  if cardinality(value_keys) > 0 then
    insert into fire_values
    select p_env, given.key, current.head + n, vals from unnest(value_entries, value_keys, value_list) as given (n, key, vals)
    where exists (select from triggers where env = p_env and key = given.key);
  end if;
  if line_count > 0 then
    insert into trajectory (env, number, batch, fields)
    select p_env, current.traced + n, p_batch, line from json_array_elements(lines) with ordinality as given (line, n);
  end if;
  if cardinality(hold_seqs) > 0 then
    insert into holds select p_env, seq, fields from unnest(hold_seqs, hold_list) as given (seq, fields) on conflict do nothing;
  end if;
  update env_heads set
    head = head + cardinality(entries),
    traced = traced + line_count,
    due_at = case when cardinality(entries) > 0 then least(due_at, now()) else due_at end
  where env = p_env;
end $$;

-- Stores what the workflow made of the journal up to `p_applied`. Lines from entries that an earlier call covered
-- are skipped, since Temporal may run a local activity again. Returns false if the env is gone.
create function commit_effects(
  p_env text, p_applied bigint, p_summary json, p_log_base bigint, p_wake_at timestamptz, busy boolean,
  event_numbers bigint[], event_entries bigint[], event_sources bigint[], event_list json[],
  line_entries bigint[], line_sources bigint[], lines json[],
  progress_keys integer[], progress_list json[], spent_list boolean[],
  forget_causes bigint[], forget_keys integer[]
) returns boolean language plpgsql as $$
declare
  current env_heads;
  added bigint := 0;
begin
  select * into current from env_heads where env = p_env for update;
  if not found then return false; end if;
  if p_applied <= current.applied then return true; end if;

  if p_log_base > current.log_base then
    delete from events where env = p_env;
  end if;
  insert into events
  select p_env, number, entry, source, fields
  from unnest(event_numbers, event_entries, event_sources, event_list) as given (number, entry, source, fields)
  where entry > current.applied and number > p_log_base;
  if cardinality(lines) > 0 then
    insert into trajectory (env, number, source, fields)
    select p_env, current.traced + row_number() over (order by n), source, line
    from unnest(line_entries, line_sources, lines) with ordinality as given (entry, source, line, n)
    where entry > current.applied;
    get diagnostics added = row_count;
  end if;
  for n in 1 .. cardinality(progress_keys) loop
    update triggers set progress = progress_list[n], spent = spent_list[n] where env = p_env and key = progress_keys[n];
  end loop;
  for n in 1 .. cardinality(forget_keys) loop
    delete from fire_values where env = p_env and key = forget_keys[n] and cause = forget_causes[n];
  end loop;
  update env_heads set
    applied = p_applied,
    logged = greatest(logged, event_numbers[cardinality(event_numbers)]),
    log_base = p_log_base,
    traced = traced + added,
    summary = p_summary,
    due_at = case when p_applied < head then now() when busy then least(p_wake_at, now() + interval '30 s') else p_wake_at end
  where env = p_env;
  return true;
end $$;

-- Takes a step up. `fresh`: nobody has sent it. `abandoned`: its owner stopped renewing, perhaps after sending it.
-- `taken`: someone is at it. `over`: it has an outcome, or its trigger is gone.
create function claim_step(p_env text, p_step text, p_key integer, p_owner text, lease interval, take_over boolean)
returns text language plpgsql as $$
declare
  intent intents;
begin
  perform from env_heads where env = p_env for update;
  if not exists (select from triggers where env = p_env and key = p_key)
    or exists (select from journal where env = p_env and uid = p_step) then
    return 'over';
  end if;
  select * into intent from intents where env = p_env and step = p_step for update;
  if not found then
    insert into intents values (p_env, p_step, p_key, p_owner, clock_timestamp() + lease);
    return 'fresh';
  end if;
  -- Our own claim, whose answer was lost.
  if intent.owner = p_owner and not take_over then return 'fresh'; end if;
  -- After a restart of Postgres, living owners get a lease's time to renew.
  if not take_over or greatest(intent.lease_until, pg_postmaster_start_time() + lease) > clock_timestamp() then
    return 'taken';
  end if;
  update intents set owner = p_owner, lease_until = clock_timestamp() + lease where env = p_env and step = p_step;
  return 'abandoned';
end $$;

-- Records a step's outcome if the caller still owns it, and claims the next step in the same commit.
-- Gives the outcome's number if this call stored it, and whether the caller now owns that next step.
create function finish_step(
  p_env text, p_step text, p_key integer, p_owner text, p_entry json, p_details json, next_step text, lease interval,
  out stored_as bigint, out continues boolean
) language plpgsql as $$
begin
  select head + 1 into stored_as from env_heads where env = p_env for update;
  delete from intents where env = p_env and step = p_step and owner = p_owner;
  if not found or stored_as is null then
    stored_as := null;
    continues := exists (select from intents where env = p_env and step = next_step and owner = p_owner);
    return;
  end if;
  insert into journal (env, seq, uid, entry, details) values (p_env, stored_as, p_step, p_entry, p_details);
  update env_heads set head = stored_as, due_at = least(due_at, now()) where env = p_env;
  continues := case when next_step is null then false else claim_step(p_env, next_step, p_key, p_owner, lease, false) = 'fresh' end;
end $$;
