create table accounts (
  id uuid primary key default gen_random_uuid(),
  name text not null unique,
  -- Null for the operator, whose bearer is the control token.
  token_hash bytea unique,
  github_secret bytea,
  created_at timestamptz not null default now()
);
insert into accounts (name) values ('operator');

-- Whoever changes an automation's queue locks its row first.
create table automations (
  id uuid primary key,
  account_id uuid not null references accounts,
  seq bigint generated always as identity,
  -- Rises with each change of settings, so that a gateway's cached copy can be checked as it is used.
  version integer not null default 1,
  name text not null,
  prompt text not null,
  agent text not null,
  env text,
  trigger json not null,
  -- What a GitHub trigger matches on.
  github jsonb,
  share_result boolean not null,
  paused boolean not null,
  paused_by_api boolean not null default false,
  concurrency integer not null,
  per_hour integer not null,
  backlog integer not null,
  secret_hash bytea,
  signing_secret bytea,
  secret_generation integer not null,
  secret_given boolean not null default false,
  origin text not null check (origin in ('api', 'config', 'retired')),
  -- The last run number given out, the last to leave the queue, and how many have left it or wait in it.
  accepted bigint not null default 0,
  dispatched bigint not null default 0,
  turns bigint not null default 0,
  waiting integer not null default 0,
  created_at timestamptz not null default now(),
  updated_at timestamptz not null default now()
) with (fillfactor = 70);
create index on automations (account_id, seq);
create index on automations (account_id, (github ->> 'repo'), seq) where github is not null;
create unique index on automations (name) where origin <> 'api';

-- No foreign key: a deleted automation's runs are removed in small steps.
create table runs (
  -- Made from the automation and the key, so this is the record that a key was used.
  id uuid primary key,
  automation_id uuid not null,
  number bigint not null,
  key_hash bytea not null,
  body_hash bytea not null,
  cause text not null,
  replay_of uuid,
  payload bytea,
  payload_bytes integer,
  status text not null default 'queued',
  resent integer not null default 0,
  attempts integer not null default 0,
  turn bigint,
  holder uuid,
  lease_until timestamptz,
  -- Set before the agent is called, and cleared only if the call is known not to have arrived.
  sent_by uuid,
  sent_at timestamptz,
  agent_task_id text,
  rollout_id text,
  rollout_shared text[] not null default '{}',
  cancel_requested boolean not null default false,
  result json,
  result_truncated boolean not null default false,
  error_code text,
  error_message text,
  created_at timestamptz not null default now(),
  claimed_at timestamptz,
  started_at timestamptz,
  finished_at timestamptz
);
create unique index on runs (automation_id, number);
create index on runs (automation_id, turn) where turn is not null;
create index on runs (finished_at) where finished_at is not null and payload is not null;

-- One row for each run that has left the queue and not finished.
create table run_slots (
  run_id uuid primary key references runs on delete cascade,
  automation_id uuid not null,
  check_at timestamptz not null default now() + interval '3 seconds'
);
create index on run_slots (automation_id);

-- The owner is an automation, or an account for calls to its GitHub address.
create table deliveries (
  seq bigint generated always as identity,
  owner_id uuid not null,
  reason text not null,
  detail text,
  payload_bytes integer,
  run_id uuid,
  at timestamptz not null default now(),
  primary key (owner_id, reason, seq)
);

-- Automations whose Temporal schedule or leftover runs still have to follow a change.
create table automation_chores (
  automation_id uuid primary key,
  stamp integer not null default 1,
  due_at timestamptz not null default now()
);

-- Keeps the newest of each reason, so that a flood of one kind hides no other.
create function record_delivery(owner uuid, why text, words text, bytes integer, run uuid) returns void
language plpgsql as $$
begin
  insert into deliveries (owner_id, reason, detail, payload_bytes, run_id) values (owner, why, words, bytes, run);
  delete from deliveries where owner_id = owner and reason = why and seq <= (
    select seq from deliveries where owner_id = owner and reason = why order by seq desc offset 50 limit 1
  );
end $$;

-- Answers with one outcome for each call, or null if the automation is no longer at `seen`.
-- The payloads come end to end in `bodies`. Plans made while `runs` is empty must not settle on scanning it.
create function accept_calls(target uuid, seen integer, calls json, bodies bytea) returns text[]
language plpgsql set enable_seqscan = off as $$
declare
  a record;
  c record;
  added integer := 0;
  same boolean;
  outcome text;
  outcomes text[] := '{}';
begin
  select accepted, backlog - waiting as room into a from automations
  where id = target and version = seen for no key update;
  if not found then return null; end if;
  for c in select * from json_to_recordset(calls) as (
    id uuid, "keyHash" text, "bodyHash" text, cause text, "replayOf" uuid, bytes integer, start integer, length integer
  ) loop
    if added < a.room then
      insert into runs (id, automation_id, number, key_hash, body_hash, cause, replay_of, payload, payload_bytes)
      values (
        c.id, target, a.accepted + added + 1, decode(c."keyHash", 'hex'), decode(c."bodyHash", 'hex'),
        c.cause, c."replayOf", substring(bodies from c.start + 1 for c.length), c.bytes
      ) on conflict (id) do nothing;
      if found then
        added := added + 1;
        outcomes := outcomes || 'queued'::text;
        continue;
      end if;
    end if;
    update runs set resent = resent + 1 where id = c.id returning body_hash = decode(c."bodyHash", 'hex') into same;
    outcome := case when same then 'repeat' when not same then 'key-reused' else 'backlog-full' end;
    if outcome <> 'repeat' then
      perform record_delivery(target, outcome, null, c.bytes, case when same is not null then c.id end);
    end if;
    outcomes := outcomes || outcome;
  end loop;
  if added > 0 then
    update automations set accepted = accepted + added, waiting = waiting + added where id = target;
  end if;
  return outcomes;
end $$;

-- A run may take turn n once turn n - per_hour is an hour old, so the cost does not grow with the limit.
create function free_slots(a automations) returns integer
language plpgsql stable set enable_seqscan = off as $$
declare
  free integer;
begin
  if a.paused or a.waiting = 0 then return 0; end if;
  select least(a.concurrency - count(*), a.per_hour, a.waiting) into free from run_slots where automation_id = a.id;
  if free <= 0 then return 0; end if;
  return free - (
    select count(*) from runs
    where automation_id = a.id and turn > a.turns - a.per_hour and turn <= a.turns - a.per_hour + free
      and claimed_at > now() - interval '1 hour'
  );
end $$;

-- Gives each free slot to the run that has waited longest.
create function claim_runs(target uuid) returns table ("keyHash" text, "runId" uuid)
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
  for r in
    select id, number, key_hash from runs
    where automation_id = target and number > a.dispatched and status = 'queued' order by number limit free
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
