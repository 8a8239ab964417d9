// Keeps the data folder's logs/ from growing for ever.
import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { readdir, rm, stat, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';

const MAX_BYTES = 10 * 2 ** 20;
const KEEP_MS = 30 * 24 * 3_600_000;

/** Programs hold their logs open, so a full one is copied aside and emptied, and not renamed. */
export async function trimLogs(dataDir: string): Promise<void> {
  const folder = join(dataDir, 'logs');
  if (!existsSync(folder)) return;
  const running = (await readdir(join(dataDir, 'run'))).map((name) => name.replace(/\.pid$/, '.log'));
  for (const name of await readdir(folder)) {
    if (!/\.log(\.1)?$/.test(name)) continue;
    const file = join(folder, name);
    const { size, mtimeMs } = await stat(file);
    if (Date.now() - mtimeMs > KEEP_MS && !running.includes(name)) await rm(file);
    else if (size > MAX_BYTES && name.endsWith('.log')) {
      const newest = createReadStream(file, { start: size - MAX_BYTES, end: size - 1 });
      await pipeline(newest, createWriteStream(`${file}.1`));
      await truncate(file);
    }
  }
}
