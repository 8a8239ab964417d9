import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command } from 'commander';
import { shellWord } from '../../lib/shell.ts';
import { CONFIG_NAMES, configIn, SCHEMA_IN_PACKAGE } from '../config/files.ts';
import { briefCauseOf, UserError } from '../errors.ts';

const TEMPLATE = fileURLToPath(new URL('../../project', import.meta.url));
const PACKAGE = resolve(TEMPLATE, '../..');

/** Where an import of `stagecue` from `dir` leads. */
function installedFor(dir: string): string | undefined {
  const candidate = join(dir, 'node_modules', 'stagecue');
  if (existsSync(candidate)) return candidate;
  return dirname(dir) === dir ? undefined : installedFor(dirname(dir));
}

/** The site imports `stagecue/site`, which a global install or a checkout does not offer to other folders. */
function link(dir: string): string {
  const path = resolve(dir, 'node_modules', 'stagecue');
  mkdirSync(join(dirname(path), '.bin'), { recursive: true });
  symlinkSync(PACKAGE, path, 'junction');
  symlinkSync('../stagecue/dist/cli/main.js', join(dirname(path), '.bin', 'stagecue'));
  console.log(`Linked ${join(dir, 'node_modules', 'stagecue')} to ${PACKAGE}`);
  return path;
}

function write(dir: string, names: string[]): void {
  const installed = installedFor(resolve(dir)) ?? link(dir);
  const schemaLine = `# yaml-language-server: $schema=${relative(dir, join(installed, SCHEMA_IN_PACKAGE))}\n`;
  for (const name of names) {
    const file = join(dir, name);
    const text = readFileSync(join(TEMPLATE, name), 'utf8');
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, name === CONFIG_NAMES[0] ? schemaLine + text : text, { flag: 'wx' });
    console.log(`Wrote ${file}`);
  }
}

function init(dir: string): void {
  const names = readdirSync(TEMPLATE, { recursive: true, encoding: 'utf8' })
    .filter((name) => statSync(join(TEMPLATE, name)).isFile())
    .sort();
  const taken = configIn(dir) ?? names.map((name) => join(dir, name)).find((file) => existsSync(file));
  if (taken)
    throw new UserError(`${taken} exists, so nothing was written. Name another folder: stagecue init <folder>`);
  try {
    write(dir, names);
  } catch (error) {
    throw new UserError(`Cannot write the project into ${dir} (${briefCauseOf(error)})`);
  }
  console.log(`\nStart it: ${dir === '.' ? '' : `cd ${shellWord(dir)} && `}npx stagecue up`);
}

export const initCommand = (): Command =>
  new Command('init')
    .description('write a working project: a config, a small site, a trigger and an automation')
    .argument('[folder]', 'where to write it', '.')
    .action(init);
