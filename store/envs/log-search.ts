// Finds entries of the two logs. Their JSON is read as text, since Postgres cannot parse all that users may write.
import { FAILED_EVENT_KINDS, FAILED_LINE_TYPE, REPEATED_LINE_TYPES } from '../../api/event-labels.ts';
import type { LogFilter } from '../../api/requests.ts';
import type { Queryable } from '../database.ts';

export type Log = 'events' | 'trajectory';

const TEXT = 'fields::text';
const WITH_DETAILS = `lower(${TEXT} || coalesce((select details::text from journal where env = $1 and seq = source), ''))`;
/** Any number is in some time or digest. */
const NOT_SEARCHED = '"(ts|timestamp_utc|virtual_time|started_at|duration_ms|workflow_run_id|result_sha256)":[^,]*';

/** A text field that comes before anything that a user wrote. It is cut out, since a regex takes ten times as long. */
const field = (name: string): string => `split_part(split_part(${TEXT}, '"${name}":"', 2), '"', 1)`;
/** For LIKE: the text as JSON spells it, anywhere. */
const containing = (json: string): string => `%${json.replace(/[\\%_]/g, '\\$&')}%`;

const FAILED_LINE = `"event_type":"\\w*(${FAILED_LINE_TYPE.source})|"status":[45]\\d\\d|"(isError|unanswered)":true`;
const WORLDS_LINE = '"actor":"world"|"source":"trigger_engine"';

type Condition = [test: (value: string) => string, value: unknown];

const matches = (pattern: string, is = true): Condition => [(value) => `${TEXT} ${is ? '~' : '!~'} ${value}`, pattern];

function conditionsOf(log: Log, { failed, actor, trigger, search, until }: LogFilter): Condition[] {
  const conditions: Condition[] = [];
  if (log === 'events') {
    if (failed) conditions.push([(value) => `${field('kind')} = any(${value})`, FAILED_EVENT_KINDS]);
    if (actor) conditions.push([(value) => `${value} = 'world'`, actor]);
  } else {
    conditions.push([(value) => `${field('event_type')} <> all(${value})`, REPEATED_LINE_TYPES]);
    if (failed) conditions.push(matches(FAILED_LINE));
    if (actor) conditions.push(matches(WORLDS_LINE, actor === 'world'));
  }
  if (trigger)
    conditions.push([(value) => `${TEXT} like ${value}`, containing(`"trigger_id":${JSON.stringify(trigger)}`)]);
  if (until) {
    const time = field(log === 'events' ? 'ts' : 'timestamp_utc');
    conditions.push([(value) => `${time}::timestamptz <= ${value}`, new Date(until)]);
  }
  if (search) {
    const words = search.split(/\s+/).map((word) => containing(JSON.stringify(word).slice(1, -1)));
    const hasAll = (text: string, value: string): string => `${text} like all (select lower(unnest(${value}::text[])))`;
    const slowly = `regexp_replace(${WITH_DETAILS}, '${NOT_SEARCHED}', '', 'g')`;
    conditions.push([(value) => `case when ${hasAll(WITH_DETAILS, value)} then ${hasAll(slowly, value)} end`, words]);
  }
  return conditions;
}

/** Counts the entries that pass the filter, and gives the numbers of `limit` of them: the last, or those after the first `after`. */
export async function searchLog(
  db: Queryable,
  ref: string,
  log: Log,
  filter: LogFilter,
  { after, limit }: { after?: number; limit: number },
): Promise<{ numbers: number[]; total: number }> {
  const conditions = conditionsOf(log, filter);
  const tests = ['env = $1', ...conditions.map(([test], index) => test(`$${index + 4}`))];
  const base = log === 'events' ? '(select log_base from env_heads where env = $1)' : '0';
  const { rows } = await db.query(
    `with found as materialized (select number - ${base} as number from ${log} where ${tests.join(' and ')})
     select count(*) as total, to_json(array(
       select number from found order by number
       offset coalesce($2, greatest((select count(*) from found) - $3, 0)) limit $3
     )) as numbers from found`,
    [ref, after, limit, ...conditions.map(([, value]) => value)],
  );
  return rows[0];
}

/** The numbers of the lines that end these tool calls. */
export async function findEndings(db: Queryable, ref: string, calls: number[]): Promise<number[]> {
  if (calls.length === 0) return [];
  const { rows } = await db.query(
    `select number from trajectory where env = $1 and number > $2 and ${TEXT} ~ $3 order by number limit $4`,
    [ref, Math.min(...calls), `"tool_call_event_id":"event_(${calls.join('|')})"}$`, calls.length],
  );
  return rows.map(({ number }) => number);
}
