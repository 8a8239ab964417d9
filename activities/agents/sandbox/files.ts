// Decides what an agent may do with which files. The system's sandbox enforces it.
import { readFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { Backstage } from './backstage.ts';
import type { Command } from './launch.ts';
import { entriesOf, isWithin, realPath, statOf, stepsTo } from './paths.ts';

/** Real paths. Whatever is not listed can be read and not changed. */
export interface FileRules {
  hidden: string[];
  /** Its working and home folders, where they are its own. Changes are kept. */
  own: string[];
  /** Its working and home folders, where they are also Stagecue's or the user's. No change is kept. */
  borrowed: string[];
  /** Where its program keeps its login and settings, such as ~/.claude. */
  settings: string[];
}

export const SETTINGS_FOLDERS = ['.config', '.cache', '.local/share', '.local/state'];

const SECRET_FILE_VARIABLE = /_FILE$|^TEMPORAL_TLS_.*_PATH$|^PG(PASSFILE|SSLKEY)$/;
const MAX_BUNDLE_BYTES = 2 ** 21;

const ancestorsOf = (path: string): string[] => (path === '/' ? [] : [dirname(path), ...ancestorsOf(dirname(path))]);

/** A link is hidden as well as its target, since an editor may put a file in its place. */
const placesOf = (path: string): string[] => [join(realPath(dirname(path)), basename(path)), realPath(path)];

/** An editor's swap and backup files, the variables kept beside the config's files, and their history in Git. */
function copiesOf(files: string[]): string[] {
  const namesByFolder = new Map<string, Set<string>>();
  for (const file of files)
    namesByFolder.set(dirname(file), (namesByFolder.get(dirname(file)) ?? new Set<string>()).add(basename(file)));
  return [...namesByFolder].flatMap(([folder, names]) => {
    const isCopy = (name: string): boolean =>
      !names.has(name) && (/^\.env(rc$|\.|$)/.test(name) || [...names].some((each) => name.includes(each)));
    const repositories = [folder, ...ancestorsOf(folder)].map((each) => join(each, '.git'));
    return [...entriesOf(folder).filter((path) => isCopy(basename(path))), ...repositories.filter(statOf)];
  });
}

/** Many such variables name the system's root certificates, without which the agent could not reach its model. */
function isOnlyCertificates(path: string): boolean {
  try {
    const text = (statOf(realPath(path))?.size ?? 0) < MAX_BUNDLE_BYTES ? readFileSync(path, 'latin1') : '';
    const rest = text.replace(/^-----BEGIN CERTIFICATE-----[\w\s+/=]*-----END CERTIFICATE-----|^#.*/gm, '');
    return text.includes('-----BEGIN CERTIFICATE-----') && rest.trim() === '';
  } catch {
    return false;
  }
}

const secretFiles = (granted: Command['env']): string[] =>
  Object.entries(process.env)
    .filter(([name, value]) => value && SECRET_FILE_VARIABLE.test(name) && granted[name] !== value)
    .map(([, value]) => resolve(value as string))
    .filter((path) => statOf(realPath(path))?.isFile() && !isOnlyCertificates(path));

export function fileRules({ program, cwd, env }: Command, granted: Command['env'], backstage: Backstage): FileRules {
  const config = backstage.configFile ? [backstage.configFile] : [];
  const written = [...config, ...backstage.taskFiles];
  const secrets = [...written, ...copiesOf(written.flatMap(placesOf)), ...backstage.secrets];
  secrets.push(...secretFiles(granted));
  const hidden = [...new Set(secrets.flatMap(placesOf))];

  const userHome = realPath(process.env.HOME ?? '/');
  const guarded = [...secrets, ...backstage.code, userHome].flatMap(stepsTo);
  // The config's folder holds sites' programs, but a folder in it may still be given to an agent.
  const projects = [userHome, ...config.map((file) => realPath(dirname(file)))];
  const closed = backstage.code.map(realPath).filter((path) => !projects.some((project) => isWithin(project, path)));
  const isOwn = (path: string): boolean =>
    !guarded.some((each) => isWithin(each, path)) && ![...hidden, ...closed].some((each) => isWithin(path, each));

  const home = env.HOME ? [realPath(env.HOME)] : [];
  const folders = [...home, realPath(cwd)].filter(statOf);
  const name = basename(program);
  // What an agent left there would be loaded by the same program outside the sandbox.
  const isShared = backstage.programs.some((other) => basename(other) === name);
  const settings = (isShared ? [] : home)
    .flatMap((folder) =>
      [`.${name}`, ...SETTINGS_FOLDERS.map((each) => join(each, name))].map((to) => join(folder, to)),
    )
    .filter((path) => statOf(path) && realPath(path) === path && isOwn(path));
  return { hidden, own: folders.filter(isOwn), borrowed: folders.filter((path) => !isOwn(path)), settings };
}
