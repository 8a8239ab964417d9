import type { Episode, EpisodeFilter, EpisodeSummary } from '../../api/episodes.ts';
import { type Database, type Queryable, transaction } from '../database.ts';
import { prepared } from '../prepared.ts';

const KEPT = 'expires_at > now()';

/** Once a rollout is closed, a time with no gateway refuses none of its agent's calls. An earlier one still counts. */
export async function stopCountingDowntime(tx: Queryable, ref: string): Promise<void> {
  const servedSince = 'select min(serving_since) from gateways where not lost';
  await prepared(tx, `delete from begun_rollouts where env = $1 and at >= (${servedSince})`, [ref]);
}

/** With its trajectory, or not at all. One that is stored already stays as it is. */
export function saveEpisode(
  db: Database,
  summary: EpisodeSummary,
  details: Omit<Episode, keyof EpisodeSummary>,
  retainSeconds: number,
  trajectory: (tx: Queryable) => AsyncIterable<string>,
): Promise<void> {
  const { id, env, task, outcome, labels } = summary;
  return transaction(db, async (tx) => {
    const { rows } = await prepared(
      tx,
      `insert into episodes (id, env_id, task, outcome, labels, summary, details, expires_at)
       values ($1, $2, $3, $4, $5, $6, $7, now() + make_interval(secs => $8)) on conflict do nothing returning number`,
      [id, env, task, outcome, ...[labels, summary, details].map((each) => JSON.stringify(each)), retainSeconds],
    );
    if (rows.length === 0) return;
    let part = 0;
    for await (const lines of trajectory(tx))
      await prepared(tx, 'insert into episode_lines values ($1, $2, $3)', [rows[0].number, part++, lines]);
  });
}

export async function readEpisode(db: Queryable, id: string): Promise<Episode | undefined> {
  const [row] = (await prepared(db, `select summary, details from episodes where id = $1 and ${KEPT}`, [id])).rows;
  return row && { ...row.summary, ...row.details };
}

export async function hasEpisode(db: Queryable, id: string): Promise<boolean> {
  return Boolean((await prepared(db, `select from episodes where id = $1 and ${KEPT}`, [id])).rowCount);
}

export async function* readEpisodeLines(db: Queryable, id: string): AsyncGenerator<string> {
  const sql = 'select lines from episode_lines join episodes on number = episode where id = $1 and part = $2';
  for (let part = 0; ; part++) {
    const [row] = (await db.query(sql, [id, part])).rows;
    if (!row) return;
    yield row.lines;
  }
}

/** Newest first. */
export async function listEpisodes(
  db: Queryable,
  { env, task, outcome, label, cursor, limit = 50 }: EpisodeFilter,
): Promise<{ episodes: EpisodeSummary[]; next: string | null }> {
  const [, key, value] = /^([^=]*)=(.*)$/s.exec(label ?? '') ?? [];
  const labels = key === undefined ? undefined : JSON.stringify({ [key]: value });
  // Only the conditions that are asked for, so that each can use its index.
  const asked = Object.entries({
    'env_id =': env,
    'task =': task,
    'outcome =': outcome,
    'labels @>': labels,
    'number <': cursor,
  }).filter(([, given]) => given !== undefined);
  const conditions = [KEPT, ...asked.map(([test], index) => `${test} $${index + 2}`)];
  const { rows } = await db.query(
    `select number, summary from episodes where ${conditions.join(' and ')} order by number desc limit $1`,
    [limit + 1, ...asked.map(([, given]) => given)],
  );
  const page = rows.slice(0, limit);
  return {
    episodes: page.map(({ summary }) => summary),
    next: rows.length > limit ? String(page.at(-1).number) : null,
  };
}

export async function deleteEpisode(db: Queryable, id: string): Promise<boolean> {
  return Boolean((await db.query('delete from episodes where id = $1', [id])).rowCount);
}

export async function deleteOldEpisodes(db: Queryable): Promise<void> {
  await db.query(`delete from episodes where number in (
    select number from episodes where expires_at <= now() limit 1000 for update skip locked)`);
}
