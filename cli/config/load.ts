import { dirname, resolve } from 'node:path';
import type { Agents } from '../../api/automations/agents.ts';
import { checkDocument, requireName } from '../../envs/declare.ts';
import { isObject, Refusal } from '../../lib/issues.ts';
import { checkTaskInEnv } from '../../tasks/names.ts';
import { fillTask } from '../../tasks/params.ts';
import { parseWithTriggers, warningsAbout } from '../../triggers/registration.ts';
import { configIn, stampOf } from './files.ts';
import { configSchema, type Settings } from './schema.ts';
import { located, parseSource, readText, type Source } from './source.ts';
import { substitute } from './substitute.ts';
import { including, withTaskFiles } from './task-files.ts';

export interface Config {
  file: string;
  /** The file's folder, in which its commands run. */
  dir: string;
  text: string;
  /** The files that its tasks name, each with its stamp from before it was read. */
  taskFiles: Map<string, string>;
  source: Source;
  settings: Settings;
  agents: Agents;
  /** Variables that hold the file's secrets. */
  secretNames: Set<string>;
  warnings: string[];
}

/** Everything that can be checked without a running service. Gives the warnings. */
function check({
  websites = {},
  servers = {},
  agents = {},
  automations = {},
  tasks = {},
  ...rest
}: Settings): string[] {
  for (const [name, { website }] of Object.entries(servers))
    requireName('website', website, websites, ['servers', name, 'website']);
  for (const [name, { agent }] of Object.entries(automations))
    requireName('agent', agent, agents, ['automations', name, 'agent']);
  const names = { websites: Object.keys(websites), sites: websites };
  const { config, triggers } = checkDocument(rest, names);
  // A server that names a website has that site's state, under that site's name.
  const ownServers = Object.keys(servers).filter((name) => !servers[name]?.website);
  const env = { names, servers: ownServers, config, triggerIds: triggers.map(({ id }) => id) };
  for (const [name, spec] of Object.entries(tasks)) {
    try {
      checkTaskInEnv(fillTask(spec), env);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new Refusal(`task '${name}': ${error.message}`, { path: ['tasks', name, ...error.path] });
    }
  }
  return warningsAbout(triggers, triggers, names);
}

/** `onFile` hears of each other file that the config names, even if loading then fails. */
export function loadConfig(file: string, text: string = readText(file), onFile?: (file: string) => void): Config {
  let source = parseSource(file, text);
  const dir = dirname(resolve(file));
  const written = source.value ?? {};
  if (!isObject(written)) throw source.errorAt([], 'the file must hold keys such as websites and triggers');
  try {
    const taskFiles = new Map<string, string>();
    const { value: whole, included } = withTaskFiles(written, dirname(file), (named) => {
      taskFiles.set(named, stampOf(named));
      onFile?.(named);
    });
    source = including(source, included);
    const { value, secretNames } = substitute(whole);
    const settings = parseWithTriggers(configSchema, value);
    const agents = Object.fromEntries(
      Object.entries(settings.agents ?? {}).map(([name, agent]) => [
        name,
        agent.command ? { ...agent, cwd: resolve(dir, agent.cwd ?? '') } : agent,
      ]),
    );
    return { file, dir, text, taskFiles, source, settings, agents, secretNames, warnings: check(settings) };
  } catch (error) {
    throw located(source, error);
  }
}

/** The config that a command was given or finds in the working folder, if there is one. */
export function loadIfAny(given?: string): Config | undefined {
  const file = given ?? configIn('.');
  return file === undefined ? undefined : loadConfig(file);
}
