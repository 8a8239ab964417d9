import type { RunFile } from '../../api/automations/views.ts';
import type { Queryable } from '../database.ts';
import { storable } from './values.ts';

export interface AgentFile extends Pick<RunFile, 'name' | 'mediaType'> {
  content: Buffer;
}

/** Of the run `r`. */
export const RUN_FILES = `(select coalesce(json_agg(f order by number), '[]')
  from (select number, name, media_type as "mediaType", length(content) as bytes from run_files where run_id = r.id) f)`;

/** Safe to repeat, and stores nothing for a run that is gone. */
export async function saveFiles(db: Queryable, runId: string, files: AgentFile[]): Promise<void> {
  for (const [index, { name, mediaType, content }] of files.entries()) {
    await db.query('insert into run_files select id, $2, $3, $4, $5 from runs where id = $1 on conflict do nothing', [
      runId,
      index + 1,
      storable(name),
      storable(mediaType),
      content,
    ]);
  }
}

export async function readFileContent(db: Queryable, runId: string, number: number): Promise<Buffer | undefined> {
  const { rows } = await db.query('select content from run_files where run_id = $1 and number = $2', [runId, number]);
  return rows[0]?.content;
}
