import { existsSync } from 'node:fs';
import { join } from 'node:path';

export const CONFIG_NAMES = ['stagecue.yaml', 'stagecue.yml', 'stagecue.json'] as const;
export const SCHEMA_IN_PACKAGE = 'dist/config.schema.json';

export const configIn = (dir: string): string | undefined =>
  CONFIG_NAMES.map((name) => join(dir, name)).find((file) => existsSync(file));
