// The entries of the config file that workers run, one copy for each env.
import { hash } from 'node:crypto';
import { resolve } from 'node:path';
import type { Recipe } from '../../activities/copies/recipe.ts';
import type { Config } from '../config/load.ts';
import { copySettings, DEFAULT_MAX_COPIES, DEFAULT_POOL } from '../config/programs.ts';
import { variable } from '../variables.ts';
import { inherited, type Listed, listedIn } from './entries.ts';

/** Hiding a shorter value, such as the 1 of `DEBUG`, would only garble messages. */
const SHORTEST_SECRET = 4;

/** By the line, since an error quotes one line of output. The longest come first, as one may hold another. */
function secretsOf(writtenEnv: object = {}, { secretNames }: Config): string[] {
  const names = JSON.stringify(writtenEnv).match(/(?<=\$\{)\w+/g) ?? [];
  return [...names, ...secretNames]
    .flatMap((name) => variable(name)?.split('\n') ?? [])
    .map((line) => line.trim())
    .filter((line) => line.length >= SHORTEST_SECRET)
    .sort((a, b) => b.length - a.length);
}

export function recipeOf({ kind, name, settings }: Listed, config: Config): Recipe | undefined {
  const copies = copySettings(settings);
  if (!copies) return undefined;
  const { command, env = {}, state, transport, perRollout } = settings;
  const { copy, create, destroy, pool, max = DEFAULT_MAX_COPIES } = copies;
  // As written, so that gateways and workers agree whatever their variables hold.
  const written = (config.source.value as Record<string, Record<string, { env?: object }>>)[`${kind}s`]?.[name];
  const version = hash('sha256', JSON.stringify([command, written?.env, state, transport, copy, create, destroy]));
  const entry = `${kind} ${name}`;
  return {
    pool: `${entry} ${version.slice(0, 12)}`,
    entry,
    kind,
    poolSize: pool ?? (create || perRollout === false ? 0 : DEFAULT_POOL),
    max,
    cwd: config.dir,
    folder: copy && resolve(config.dir, copy),
    command,
    isStdio: transport === 'stdio',
    create,
    destroy,
    env,
    inherited: inherited(config),
    secrets: secretsOf(written?.env, config),
    state,
  };
}

const recipesByConfig = new WeakMap<Config, Recipe[]>();

export function recipesIn(config?: Config): Recipe[] {
  if (!config) return [];
  if (!recipesByConfig.has(config))
    recipesByConfig.set(
      config,
      listedIn(config).flatMap((listed) => recipeOf(listed, config) ?? []),
    );
  return recipesByConfig.get(config) as Recipe[];
}
