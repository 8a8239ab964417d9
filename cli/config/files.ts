import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';

export const CONFIG_NAMES = ['stagecue.yaml', 'stagecue.yml', 'stagecue.json'] as const;
export const SCHEMA_IN_PACKAGE = 'dist/config.schema.json';

export const configIn = (dir: string): string | undefined =>
  CONFIG_NAMES.map((name) => join(dir, name)).find((file) => existsSync(file));

/** Changes whenever the file does. */
export function stampOf(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return `${ino} ${size} ${ctimeMs}`;
  } catch {
    return 'unreadable';
  }
}
