import { resolve } from 'node:path';
import { Command } from 'commander';
import which from 'which';
import { CONFIG_NAMES, configIn } from '../config/files.ts';
import type { Config } from '../config/load.ts';

/** Only warnings, since the file may be meant for another machine. */
function missingPrograms({ settings: { websites, servers }, agents, dir, source }: Config): string[] {
  return Object.entries({ websites, servers, agents }).flatMap(([key, entries = {}]) =>
    Object.entries(entries).flatMap(([name, { command: [program] = [], cwd = dir, env }]) => {
      const place = program?.includes('/') ? resolve(cwd, program) : program;
      if (!place || which.sync(place, { nothrow: true, path: env?.PATH })) return [];
      const message = `warning: "${program}" is not a program on this machine. Install it, or fix the command.`;
      return source.errorAt([key, name, 'command'], message).message;
    }),
  );
}

async function validate(given: string | undefined): Promise<void> {
  const { loadConfig } = await import('../config/load.ts');
  const config = loadConfig(given ?? configIn('.') ?? CONFIG_NAMES[0]);
  const { file, warnings, settings } = config;
  for (const warning of warnings) console.error(`${file}: warning: ${warning}`);
  for (const warning of missingPrograms(config)) console.error(warning);
  const counts = (['website', 'server', 'trigger', 'agent', 'automation'] as const).flatMap((kind) => {
    const { length } = Object.keys(settings[`${kind}s`] ?? {});
    return length > 0 ? `${length} ${kind}${length > 1 ? 's' : ''}` : [];
  });
  console.log(`${file} is valid: ${counts.join(', ') || 'it declares no site, trigger or automation'}`);
}

export const validateCommand = (): Command =>
  new Command('validate')
    .description('check a config file without starting anything (exits 1 if it is wrong)')
    .argument('[file]', 'the config file (default: stagecue.yaml)')
    .action(validate);
