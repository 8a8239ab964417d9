import type { Logger } from 'pino';
import type { EnvDocument, Upstream } from '../../api/env-document.ts';
import { isListening } from '../../lib/ports.ts';
import { NO_COPY_URL } from '../../upstreams/copies.ts';
import type { Config } from '../config/load.ts';
import type { UpstreamSettings } from '../config/schema.ts';
import { type Listed, listedIn } from './entries.ts';
import { together } from './lifetime.ts';
import { recipeOf } from './recipes.ts';

/** Gives the address and keys of an upstream that has a command. */
export type Host = (listed: Listed, config: Config) => Promise<Upstream>;

export function withoutCommand(settings: UpstreamSettings): Upstream {
  const {
    command: _command,
    env: _env,
    perRollout: _copies,
    state: _state,
    transport: _transport,
    ...upstream
  } = settings;
  return upstream as Upstream;
}

function upstreamOf(listed: Listed, config: Config, host: Host): Upstream | Promise<Upstream> {
  const { settings } = listed;
  const recipe = recipeOf(listed, config);
  if (!recipe) return settings.command ? host(listed, config) : withoutCommand(settings);
  const { pool, max, state } = recipe;
  const perRollout = { pool, max, isShared: settings.perRollout === false, hasState: state !== undefined };
  return { ...withoutCommand(settings), url: NO_COPY_URL, perRollout };
}

/** For a gateway on its own, which starts nothing. */
export const hostedElsewhere: Host = async ({ kind, name, path, settings }, { source }) => {
  if (settings.url) return withoutCommand(settings);
  throw source.errorAt(path, `only "stagecue up" runs commands; start the ${kind} '${name}' yourself and give its url`);
};

/** The file's env, as the API would be given it. */
export async function envDocumentOf(config: Config, host: Host, log: Logger): Promise<EnvDocument> {
  const { $schema: _, agents: __, automations: ___, receivers: ____, ...rest } = config.settings;
  const found = { website: {}, server: {} } as Record<Listed['kind'], Record<string, Upstream>>;
  const listed = listedIn(config);
  const upstreams = await together(listed.map(async (each) => upstreamOf(each, config, host)));
  // In the file's order, which decides between servers that offer the same tool.
  for (const [index, { kind, name }] of listed.entries()) found[kind][name] = upstreams[index] as Upstream;
  const checks = listed.map(async ({ kind, name, path, settings: { url } }) => {
    if (!url || (await isListening(url))) return;
    log.warn(
      config.source.errorAt(path, `the ${kind} '${name}' does not answer at ${url}. Start it, or fix its url.`).message,
    );
  });
  await Promise.all(checks);
  return { ...rest, folder: config.dir, websites: found.website, servers: found.server };
}
