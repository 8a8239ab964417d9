-- Since when this gateway, or one that overlapped with it, has served without a break.
alter table gateways add column serving_since timestamptz not null default now();

-- When each rollout got its agent's first call.
create table begun_rollouts (env text primary key, at timestamptz not null default now());

-- Each env's last write to data that it has not to itself. The env '' stands for those that have been deleted.
create table shared_writes (address text, env text, at timestamptz not null, primary key (address, env));
create index on shared_writes (env);

-- What only one process at a time may do for an env. Its holder renews it.
create table locks (env text, name text, holder text not null, until timestamptz not null, primary key (env, name));

-- The last card that each upstream gave, so that its control paths stay closed while it gives none.
create table cards (url text primary key, card json not null);

-- An env's session with an MCP server, which every gateway and worker uses.
create table mcp_sessions (
  env text,
  play integer,
  url text,
  id text not null,
  opened json not null,
  used boolean not null default false,
  primary key (env, play, url)
);

-- When a gateway last looked for expired rollouts.
create table uptime (seen_at timestamptz not null);
insert into uptime
select coalesce(greatest((select max(renewed_at) from gateways), (select max(expires_at - ttl) from env_heads)), now());

-- Gives rollouts back the time for which nobody could have called them.
create function count_uptime(longest_gap interval) returns void language plpgsql as $$
declare
  gap interval;
begin
  select now() - seen_at into gap from uptime for update;
  if gap > longest_gap then
    update env_heads set expires_at = least(expires_at + gap, now() + ttl)
    where env in (select env from env_heads where ttl is not null order by env for update);
  end if;
  update uptime set seen_at = greatest(seen_at, now());
end $$;
