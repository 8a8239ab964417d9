import type { AutomationTrigger } from '../../api/automations/schema.ts';
import type { AutomationView } from '../../api/automations/views.ts';
import type { Queryable } from '../database.ts';
import { lockOperator } from './accounts.ts';
import { FAILURES } from './failures.ts';
import { isId } from './ids.ts';
import { requestSync } from './syncs.ts';

type Shown = Pick<
  AutomationView,
  'id' | 'name' | 'prompt' | 'agent' | 'env' | 'task' | 'limits' | 'shareResult' | 'onFinish' | 'keepDays' | 'paused'
>;

export interface AutomationSettings extends Shown {
  accountId: string;
  /** Without its signing secret. */
  trigger: AutomationTrigger;
  /** Such a pause outlasts a reload of the config file. */
  pausedByApi: boolean;
  secretHash: Buffer | null;
  /** Encrypted. Only a trigger with a sender has one. */
  signingSecret: Buffer | null;
  secretGeneration: number;
  /** The secret came as a `signingSecret`. */
  secretGiven: boolean;
  /** `retired`: the config file defined it once, and it is kept for its runs. `evaluation`: it is one's queue. */
  origin: 'api' | 'config' | 'retired' | 'evaluation';
}

export interface Automation extends AutomationSettings {
  seq: number;
  version: number;
  waiting: number;
  createdAt: Date;
  updatedAt: Date;
}

export interface Page {
  limit: number;
  cursor?: string;
}

export interface GithubEvent {
  repo: string;
  /** The event's name, and with its action if it has one. */
  events: string[];
  labels: string[];
  branch: string | null;
}

const COLUMNS = `id, account_id as "accountId", seq, version, name, prompt, agent, env, task, trigger, paused, waiting, origin,
  json_build_object('concurrency', concurrency, 'perHour', per_hour, 'backlog', backlog) as limits,
  share_result as "shareResult", secret_hash as "secretHash", signing_secret as "signingSecret",
  on_finish as "onFinish", keep_days as "keepDays", paused_by_api as "pausedByApi", secret_given as "secretGiven",
  secret_generation as "secretGeneration", created_at as "createdAt", updated_at as "updatedAt"`;

const OWN = "account_id = $1 and origin <> 'evaluation'";

const select = async (db: Queryable, clauses: string, values: unknown[] = []): Promise<Automation[]> =>
  (await db.query(`select ${COLUMNS} from automations a ${clauses}`, values)).rows;

export const readAutomations = (db: Queryable, ids: string[]): Promise<Automation[]> =>
  select(db, 'where id = any($1)', [ids]);

/** In a transaction, `lock` holds the row until it ends. */
export async function readOwnAutomation(
  db: Queryable,
  accountId: string,
  id: string,
  { lock = false } = {},
): Promise<Automation | undefined> {
  if (!isId(id)) return undefined;
  return (await select(db, `where ${OWN} and id = $2 ${lock ? 'for update' : ''}`, [accountId, id]))[0];
}

export const listAutomations = (
  db: Queryable,
  accountId: string,
  { limit, cursor, failing }: Page & { failing?: 'true' },
): Promise<Automation[]> =>
  select(db, `where ${OWN} and seq < $2 ${failing ? `and exists (${FAILURES})` : ''} order by seq desc limit $3`, [
    accountId,
    cursor ?? Number.MAX_SAFE_INTEGER,
    limit,
  ]);

/** Whoever changes an automation's queue takes this first. Undefined if the automation is gone. */
export async function lockQueue(tx: Queryable, id: string): Promise<Pick<Automation, 'id' | 'version'> | undefined> {
  return (await tx.query('select id, version from automations where id = $1 for no key update', [id])).rows[0];
}

/** Gateways that start together take turns. */
export async function lockConfigured(tx: Queryable): Promise<Automation[]> {
  await lockOperator(tx);
  return select(tx, "where origin in ('config', 'retired') order by seq for update");
}

/** Every condition is judged before the limit, so automations that don't match take up no place. */
export const matchGithubEvent = (
  db: Queryable,
  accountId: string,
  { repo, events, labels, branch }: GithubEvent,
  { limit, cursor }: Page,
): Promise<Automation[]> =>
  select(
    db,
    `where account_id = $1 and github is not null and github ->> 'repo' = $2 and github ->> 'event' = any($3)
       and (github -> 'labels' = '[]' or github -> 'labels' ?| $4)
       and (github ->> 'branch' is null or github ->> 'branch' = $5)
       and seq > $6
     order by seq limit $7`,
    [accountId, repo.toLowerCase(), events, labels.map((label) => label.toLowerCase()), branch, cursor ?? 0, limit],
  );

/** GitHub ignores case in repositories and labels, but not in branches. */
function githubColumn(trigger: AutomationTrigger): object | null {
  if (trigger.type !== 'github') return null;
  const { repo, event, labels = [], branch } = trigger;
  return { repo: repo.toLowerCase(), event, labels: labels.map((label) => label.toLowerCase()), branch };
}

export async function saveAutomation(tx: Queryable, settings: AutomationSettings): Promise<Automation> {
  const row = {
    id: settings.id,
    account_id: settings.accountId,
    name: settings.name,
    prompt: settings.prompt,
    agent: settings.agent,
    env: settings.env,
    task: settings.task,
    trigger: settings.trigger,
    github: githubColumn(settings.trigger),
    share_result: settings.shareResult,
    on_finish: settings.onFinish,
    keep_days: settings.keepDays,
    paused: settings.paused,
    paused_by_api: settings.pausedByApi,
    concurrency: settings.limits.concurrency,
    per_hour: settings.limits.perHour,
    backlog: settings.limits.backlog,
    secret_hash: settings.secretHash,
    signing_secret: settings.signingSecret,
    secret_generation: settings.secretGeneration,
    secret_given: settings.secretGiven,
    origin: settings.origin,
  };
  const columns = Object.keys(row);
  const { rows } = await tx.query(
    `insert into automations (${columns}) values (${columns.map((_, index) => `$${index + 1}`)})
     on conflict (id) do update set ${columns.slice(2).map((column) => `${column} = excluded.${column}`)},
       version = automations.version + 1, updated_at = now()
     returning ${COLUMNS}`,
    Object.values(row),
  );
  return rows[0];
}

export async function deleteAutomation(tx: Queryable, id: string): Promise<void> {
  await tx.query('delete from automations where id = $1', [id]);
  await tx.query('delete from deliveries where owner_id = $1', [id]);
  await tx.query('delete from refused_calls where owner_id = $1', [id]);
  await requestSync(tx, id);
}
