import type { Path } from '../../lib/issues.ts';
import type { Config } from '../config/load.ts';
import type { UpstreamSettings } from '../config/schema.ts';

const OUR_VARIABLES = /^(STAGECUE_|TEMPORAL_|DATABASE_URL|PG[A-Z]+$)/;

/** A website or MCP server of the config file. */
export interface Listed {
  kind: 'website' | 'server';
  name: string;
  path: Path;
  settings: UpstreamSettings;
}

export const listedIn = ({ settings }: Config): Listed[] =>
  (['website', 'server'] as const).flatMap((kind) =>
    Object.entries(settings[`${kind}s`] ?? {}).map(([name, own]) => ({
      kind,
      name,
      path: [`${kind}s`, name],
      settings: own,
    })),
  );

/** The variables that an entry's programs get from us. */
export const inherited = ({ secretNames }: Config): NodeJS.ProcessEnv =>
  Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !OUR_VARIABLES.test(name) && !secretNames.has(name) && !secretNames.has(name.replace(/_FILE$/, '')),
    ),
  );
