import { dirname, resolve } from 'node:path';
import type { Agents } from '../../api/automations/agents.ts';
import { checkDocument, requireName } from '../../envs/declare.ts';
import { isObject } from '../../lib/issues.ts';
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

  ...rest
}: Settings): string[] {
  for (const [name, { website }] of Object.entries(servers))
    requireName('website', website, websites, ['servers', name, 'website']);
  for (const [name, { agent }] of Object.entries(automations))
    requireName('agent', agent, agents, ['automations', name, 'agent']);
  const names = { websites: Object.keys(websites), sites: websites };
  const { triggers } = checkDocument({ ...rest, servers }, names);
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
