// What has gone wrong with an automation, from wherever that is recorded.
import pg from 'pg';
import type { AutomationView } from '../../api/automations/views.ts';
import type { Queryable } from '../database.ts';
import { LOST_CALLS } from './deliveries.ts';
import { isoTime } from './values.ts';
import { NO_WORKER } from './waits.ts';

export type Health = Pick<AutomationView, 'failure' | 'refused'>;
export type Refused = NonNullable<AutomationView['refused']>;

const MAX_MESSAGE_CHARS = 500;
const MAX_COUNT = 1_000_000_000;

const LOST = `${pg.escapeLiteral(JSON.stringify(LOST_CALLS))}::jsonb`;
/** Calls to a GitHub address are recorded for its account. */
const OWNERS = 'array[a.id, case when a.github is not null then a.account_id end]';

/** Each gives the newest of its kind for the automation `a`, as at, message, run and dismissible. */
const KINDS = [
  `select finished_at, format('Run %s failed: %s', number, error_message), id, true from runs r
   where automation_id = a.id and status = 'failed' and finished_at > a.dismissed_at
     and not exists (select from runs where replay_of = r.id and status = 'succeeded')
   order by finished_at desc`,
  `select coalesce(r.started_at, r.claimed_at),
     format('Run %s cannot go on: %s', number, coalesce(retry_cause, '${NO_WORKER}')), r.id, false
   from run_slots s join runs r on r.id = s.run_id
   where s.automation_id = a.id
     and (retry_cause is not null or (status = 'starting' and claimed_at < now() - interval '30 seconds'))
   order by 1 desc`,
  `select failed_at, format('The result of run %s was not delivered: %s', number, p.attempts -> -1 ->> 'error'), r.id, true
   from result_posts p join runs r on r.id = p.run_id where p.automation_id = a.id and failed_at > a.dismissed_at
   order by failed_at desc`,
  `select at, format('A call made no run: %s', coalesce(detail, ${LOST} ->> reason)), null::uuid, true from deliveries
   where owner_id = any(${OWNERS}) and ${LOST} ? reason and at > a.dismissed_at order by at desc`,
  `select last_at, format('A call was refused: %s', last_cause), null::uuid, true from refused_calls
   where owner_id = any(${OWNERS}) and last_at > a.dismissed_at order by last_at desc`,
];

/** Has a row if the automation `a` is failing. */
export const FAILURES: string = KINDS.map((kind) => `(${kind} limit 1)`).join(' union all ');

export async function readHealth(db: Queryable, ids: string[]): Promise<Map<string, Health>> {
  const { rows } = await db.query(
    `select a.id, (
       select json_build_object(
         'at', ${isoTime('at')}, 'message', left(message, ${MAX_MESSAGE_CHARS}), 'runId', run, 'dismissible', dismissible
       )
       from (${FAILURES}) kinds (at, message, run, dismissible)
       order by at desc limit 1
     ) as failure, (
       select json_build_object('count', count, 'lastAt', ${isoTime('last_at')}, 'lastCause', last_cause)
       from refused_calls where owner_id = any(${OWNERS}) order by last_at desc limit 1
     ) as refused
     from automations a where a.id = any($1)`,
    [ids],
  );
  return new Map(rows.map(({ id, ...health }) => [id, health]));
}

export async function dismissFailures(db: Queryable, id: string): Promise<void> {
  await db.query('update automations set dismissed_at = now() where id = $1', [id]);
}

/** Adds to each owner's count. In order, so that two gateways cannot deadlock. */
export async function countRefusedCalls(db: Queryable, byOwner: Map<string, Refused>): Promise<void> {
  await db.query(
    `insert into refused_calls as kept
     select * from json_to_recordset($1) as given (id uuid, count bigint, "lastAt" timestamptz, "lastCause" text)
     where exists (select from automations where id = given.id) or exists (select from accounts where id = given.id)
     order by id
     on conflict (owner_id) do update set count = least(kept.count + excluded.count, ${MAX_COUNT}),
       last_at = greatest(kept.last_at, excluded.last_at), last_cause = excluded.last_cause`,
    [JSON.stringify([...byOwner].map(([id, refused]) => ({ id, ...refused })))],
  );
}
