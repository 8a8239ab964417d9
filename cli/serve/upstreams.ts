import type { Logger } from 'pino';
import type { EnvDocument, Upstream } from '../../api/env-document.ts';
import type { Path } from '../../lib/issues.ts';
import type { Config } from '../config/load.ts';
import type { UpstreamSettings } from '../config/schema.ts';
import { together } from './lifetime.ts';
import { isListening } from './ports.ts';

/** A website or MCP server of the config file. */
export interface Listed {
  kind: 'website' | 'server';
  name: string;
  path: Path;
  settings: UpstreamSettings;
}

/** Gives the address and keys of an upstream that has a command. */
export type Host = (listed: Listed, config: Config) => Promise<Upstream>;

export const listedIn = ({ settings }: Config): Listed[] =>
  (['website', 'server'] as const).flatMap((kind) =>
    Object.entries(settings[`${kind}s`] ?? {}).map(([name, own]) => ({
      kind,
      name,
      path: [`${kind}s`, name],
      settings: own,
    })),
  );

export const withoutCommand = ({ command: _, env: __, ...upstream }: UpstreamSettings): Upstream =>
  upstream as Upstream;

/** For a gateway on its own, which starts nothing. */
export const hostedElsewhere: Host = async ({ kind, name, path, settings }, { source }) => {
  if (settings.url) return withoutCommand(settings);
  throw source.errorAt(path, `only "stagecue up" runs commands; start the ${kind} '${name}' yourself and give its url`);
};

/** The file's env, as the API would be given it. */
export async function envDocumentOf(config: Config, host: Host, log: Logger): Promise<EnvDocument> {
  const { $schema: _, agents: __, automations: ___, ...rest } = config.settings;
  const found = { website: {}, server: {} } as Record<Listed['kind'], Record<string, Upstream>>;
  const listed = listedIn(config);
  const start = async (each: Listed): Promise<Upstream> =>
    each.settings.command ? host(each, config) : withoutCommand(each.settings);
  const upstreams = await together(listed.map(start));
  // In the file's order, which decides between servers that offer the same tool.
  for (const [index, { kind, name }] of listed.entries()) found[kind][name] = upstreams[index] as Upstream;
  const checks = listed.map(async ({ kind, name, path, settings: { url } }) => {
    if (!url || (await isListening(url))) return;
    log.warn(
      config.source.errorAt(path, `the ${kind} '${name}' does not answer at ${url}. Start it, or fix its url.`).message,
    );
  });
  await Promise.all(checks);
  return { ...rest, websites: found.website, servers: found.server };
}
