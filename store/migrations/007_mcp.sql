-- A session that nothing has been done in may be replaced, to tell its server what a client can do.
alter table mcp_sessions add column pinned boolean not null default false;

-- What clients have set for a server of revision 2026-07-28, which keeps no session.
create table mcp_settings (
  env text,
  play integer,
  url text,
  log_level text,
  subscriptions text[] not null,
  primary key (env, play, url)
);

-- Messages on their way between processes, such as a client's answer that reached another gateway than the one that asked.
create table mcp_mail (
  env text,
  id text,
  body text,
  created_at timestamptz not null default now(),
  primary key (env, id)
);
