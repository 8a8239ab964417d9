import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Stagecue } from '../../client/index.ts';
import { UserError } from '../errors.ts';
import { INSTANCE_FILE } from '../instance.ts';
import { variable } from '../variables.ts';
import { EXIT, Failure } from './failures.ts';

const LOOPBACK = /^https?:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(\/|$)/i;

const textOf = (file: string): string | undefined => (existsSync(file) ? readFileSync(file, 'utf8').trim() : undefined);

function runningUrl(data: string): string {
  const file = join(data, INSTANCE_FILE);
  const text = textOf(file);
  if (text === undefined) {
    const advice = 'Start one with `stagecue up`, or name one with --data or --url.';
    throw new Failure(`No gateway is running from ${data}. ${advice}`, EXIT.unreachable);
  }
  try {
    return JSON.parse(text).url;
  } catch {
    throw new UserError(`${file} is not valid JSON. \`stagecue up\` writes it anew.`);
  }
}

export function connect({ url, data }: { url?: string; data: string }): Stagecue {
  const address = url || runningUrl(data);
  // The data folder's token is this machine's, and must not go to another that --url happens to name.
  const isLocal = !url || LOOPBACK.test(url);
  const token = variable('STAGECUE_TOKEN') || (isLocal ? textOf(join(data, 'token')) : undefined);
  let cue: Stagecue;
  try {
    cue = new Stagecue({ url: address, token });
  } catch (error) {
    throw new UserError((error as Error).message);
  }
  if (!token) throw new UserError(`Set STAGECUE_TOKEN to the control token of ${cue.url}.`);
  return cue;
}
