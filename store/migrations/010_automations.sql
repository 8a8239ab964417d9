alter table automations
  add column on_finish jsonb,
  add column keep_days integer not null default 90,
  -- Failures up to this time have been dismissed.
  add column dismissed_at timestamptz not null default now();

alter table runs
  -- The event's name, from a sender that gives it in a header.
  add column event text,
  -- Set while the run waits for more calls of its group. `group_fill` is the part of its room that is taken.
  add column held_until timestamptz,
  add column group_hash bytea,
  add column group_fill float8,
  add column calls integer not null default 1,
  -- Why the last attempt left the run to another, and when that is due.
  add column retry_cause text,
  add column retry_at timestamptz,
  -- The runs that are here already were promised no end, so they are never pruned.
  add column is_kept boolean not null default true;
alter table runs alter column is_kept set default false;

create index on runs (automation_id, group_hash) where held_until is not null;
create index on runs (automation_id, finished_at) where finished_at is not null and not is_kept;
create index on runs (automation_id, finished_at) where status = 'failed';
create index on runs (automation_id, number) where status = 'failed';
create index on runs (replay_of) where replay_of is not null;

-- The calls of a group after its first, which is in `runs`.
create table joined_calls (
  -- Made from the automation and the key, as a run's is.
  id uuid primary key,
  run_id uuid not null references runs on delete cascade,
  position integer not null,
  body_hash bytea not null,
  event text,
  payload bytea,
  unique (run_id, position)
);

create table run_files (
  run_id uuid not null references runs on delete cascade,
  number integer not null,
  name text not null,
  media_type text not null,
  content bytea not null,
  primary key (run_id, number)
);

-- One row for each address, however many calls it refuses. The owner is as in `deliveries`.
create table refused_calls (
  owner_id uuid primary key,
  count bigint not null,
  last_at timestamptz not null,
  last_cause text not null
);

-- The posts of `onFinish`.
create table result_posts (
  run_id uuid primary key references runs on delete cascade,
  automation_id uuid not null,
  -- Its `webhook-id`.
  id uuid not null unique default gen_random_uuid(),
  status text not null default 'pending',
  attempts jsonb not null default '[]',
  -- How many attempts this `id` has had.
  tries integer not null default 0,
  -- Of the last attempt, if that failed.
  failed_at timestamptz,
  next_try_at timestamptz default now(),
  -- When a gateway next makes sure that the post has a workflow.
  check_at timestamptz not null default now()
);
create index on result_posts (check_at) where status = 'pending';
create index on result_posts (automation_id, failed_at) where failed_at is not null;

-- A trigger, so that the post is committed with the run's end, whichever statement ends it.
create function queue_result_post() returns trigger
language plpgsql as $$
begin
  -- A late answer can replace `outcome-unknown`. Whoever was told of that hears of this too, in a new message.
  update result_posts
  set id = default, status = default, tries = default, failed_at = null, next_try_at = default, check_at = default
  where run_id = new.id;
  if not found then
    insert into result_posts (run_id, automation_id)
    select new.id, id from automations
    where id = new.automation_id and on_finish is not null and coalesce(on_finish -> 'events' ? new.status, true);
  end if;
  return null;
end $$;
create trigger queue_result_post after update of finished_at on runs for each row
when (new.finished_at is not null and (old.status, old.error_code) is distinct from (new.status, new.error_code))
execute function queue_result_post();

-- Answers with [outcome, run id] for each call, or null if the automation is no longer at `seen`.
-- The payloads come end to end in `bodies`. Plans made while `runs` is empty must not settle on scanning it.
drop function accept_calls;
create function accept_calls(target uuid, seen integer, calls_given json, bodies bytea) returns text[]
language plpgsql set enable_seqscan = off as $$
declare
  a record;
  c record;
  added integer := 0;
  body bytea;
  run uuid;
  place integer;
  first_hash bytea;
  outcome text;
  outcomes text[] := '{}';
begin
  select accepted, backlog, waiting into a from automations where id = target and version = seen for no key update;
  if not found then return null; end if;
  for c in select * from json_to_recordset(calls_given) as (
    id uuid, "keyHash" text, "bodyHash" text, cause text, "replayOf" uuid, bytes integer, start integer, length integer,
    event text, backlog integer, "groupHash" text, "groupSeconds" float8, "groupShare" float8
  ) loop
    body := substring(bodies from c.start + 1 for c.length);
    outcome := null;
    select id, body_hash into run, first_hash from runs where id = c.id;
    if not found then select run_id, body_hash into run, first_hash from joined_calls where id = c.id; end if;

    if run is not null then
      update runs set resent = resent + 1 where id = run;
      outcome := case when first_hash = decode(c."bodyHash", 'hex') then 'repeat' else 'key-reused' end;
    elsif c."groupHash" is not null then
      update runs set calls = calls + 1, group_fill = group_fill + c."groupShare", payload_bytes = payload_bytes + c.bytes
      where id = (
        select id from runs
        where automation_id = target and group_hash = decode(c."groupHash", 'hex') and held_until > clock_timestamp()
          and status = 'queued' and group_fill + c."groupShare" <= 1.000001
        order by held_until desc limit 1
      ) returning id, calls into run, place;
      if found then
        insert into joined_calls values (c.id, run, place, decode(c."bodyHash", 'hex'), c.event, body);
        outcome := 'joined';
      end if;
    end if;

    if outcome is null and a.waiting + added >= coalesce(c.backlog, a.backlog) then
      outcome := 'backlog-full';
    elsif outcome is null then
      added := added + 1;
      run := c.id;
      outcome := 'queued';
      insert into runs (
        id, automation_id, number, key_hash, body_hash, cause, replay_of, payload, payload_bytes, event,
        group_hash, group_fill, held_until
      ) values (
        run, target, a.accepted + added, decode(c."keyHash", 'hex'), decode(c."bodyHash", 'hex'), c.cause, c."replayOf",
        body, c.bytes, c.event,
        decode(c."groupHash", 'hex'), c."groupShare", clock_timestamp() + c."groupSeconds" * interval '1 second'
      );
      if c."replayOf" is not null then
        insert into joined_calls
        select gen_random_uuid(), run, position, body_hash, event, payload from joined_calls where run_id = c."replayOf";
        update runs r set event = original.event, calls = original.calls
        from runs original where r.id = run and original.id = c."replayOf";
      end if;
    end if;

    if outcome in ('key-reused', 'backlog-full') then perform record_delivery(target, outcome, null, c.bytes, run); end if;
    outcomes := outcomes || array[[outcome, run::text]];
  end loop;
  if added > 0 then
    update automations set accepted = accepted + added, waiting = waiting + added where id = target;
  end if;
  return outcomes;
end $$;

-- Gives each free slot to the run that has waited longest. A run that is held for its group is passed over.
create or replace function claim_runs(target uuid) returns table ("keyHash" text, "runId" uuid)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  a automations;
  r record;
  free integer;
begin
  -- Looks before it locks, so that a full automation does not hold up its incoming calls.
  select * into a from automations where id = target;
  if not found or free_slots(a) = 0 then return; end if;
  select * into a from automations where id = target for no key update;
  if not found then return; end if;
  free := free_slots(a);
  with released as (
    update runs set held_until = null where automation_id = target and held_until <= clock_timestamp() returning number
  )
  select least(a.dispatched, min(number) - 1) into a.dispatched from released;
  for r in
    select id, number, key_hash from runs
    where automation_id = target and number > a.dispatched and status = 'queued' and held_until is null
    order by number limit free
  loop
    a.turns := a.turns + 1;
    a.waiting := a.waiting - 1;
    a.dispatched := r.number;
    update runs set status = 'starting', turn = a.turns, claimed_at = now() where id = r.id;
    insert into run_slots (run_id, automation_id) values (r.id, target);
    "keyHash" := encode(r.key_hash, 'hex');
    "runId" := r.id;
    return next;
  end loop;
  update automations set turns = a.turns, waiting = a.waiting, dispatched = a.dispatched where id = target;
end $$;
