// Lists what this process keeps from sandboxed agents.

import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import which from 'which';
import type { Backstage } from '../../activities/agents/sandbox/backstage.ts';
import { isWithin, pathsIn, realPath, statOf } from '../../activities/agents/sandbox/paths.ts';
import { stringsIn } from '../../lib/issues.ts';
import { packageRoot } from '../../store/database.ts';
import { readUpstreamUrls } from '../../store/envs/upstreams.ts';
import { commandsOf } from '../../tasks/schema.ts';
import type { Config } from '../config/load.ts';
import { cacheDir } from '../embedded/conda.ts';
import type { Connected } from './connect.ts';
import type { ProcessFlags } from './options.ts';
import { recipesIn } from './recipes.ts';

export interface WorkerSetting extends Pick<ProcessFlags, 'data' | 'hostSuffix' | 'copyFolder'> {
  /** Where copies are served, and by which name gateways reach them. */
  copyHost: string;
  workerHost?: string;
  config(): Config | undefined;
  publicUrl: string;
  /** Such as the console's and the Temporal UI's. */
  operatorUrls?: (string | undefined)[];
}

export const copyFolderOf = ({ copyFolder, data }: WorkerSetting): string =>
  resolve(copyFolder ?? join(data, 'copies'));

/** Where Postgres's and Temporal's clients look for passwords, from the home folder. */
const CLIENT_FILES = ['.pgpass', '.config/temporalio', 'Library/Application Support/temporalio'];

const isFile = (path: string): boolean => Boolean(statOf(realPath(path))?.isFile());

/** A program loads the files around it. */
const withFolders = (paths: string[]): string[] =>
  paths.flatMap((path) => (isFile(path) ? [path, dirname(realPath(path))] : path));

/** Stagecue, the packages beside it, and the programs that it finds by name. */
const ownCode = (): string[] => [
  ...['dist', 'node_modules', 'store'].map((name) => join(packageRoot, name)),
  ...(/^.*?\/node_modules(?=\/)/.exec(packageRoot) ?? []),
  ...(process.env.PATH ?? '').split(delimiter).map((folder) => resolve(folder)),
  ...withFolders([process.execPath]),
  cacheDir(),
];

const SCRIPT = /\.([cm]?[jt]s|py|rb|pl|php|(ba)?sh|jar)$/;

/** Each grader's program and script. Its other arguments may name the agent's own work, which must stay writable. */
const gradersIn = ({ settings }: Config): { command: string[] }[] =>
  Object.values(settings.tasks ?? {})
    .flatMap(commandsOf)
    .map(([program = '', ...args]) => ({ command: [program, ...args.filter((arg) => SCRIPT.test(arg)).slice(0, 1)] }));

/** They hold the answers. */
function taskFilesOf(config: Config): string[] {
  const words = gradersIn(config).flatMap(({ command }) => command);
  const scripts = words.filter((word) => SCRIPT.test(word)).map((word) => resolve(config.dir, word));
  return [...new Set([...[...config.taskFiles.keys()].map((file) => resolve(file)), ...scripts.filter(isFile)])];
}

function unsandboxed(config: Config | undefined): Pick<Backstage, 'code' | 'programs'> {
  if (!config) return { code: [], programs: [] };
  const { dir, agents, settings } = config;
  const hosted = [settings.websites, settings.servers].flatMap((entries) => Object.values(entries ?? {}));
  const trusted = Object.values(agents).filter(({ sandbox }) => sandbox === false);
  const entries = [...hosted, ...trusted, ...gradersIn(config)];
  const programs = entries.flatMap(({ command }) => command?.[0] ?? []);
  const named = entries.flatMap((entry) => pathsIn(stringsIn(entry), ('cwd' in entry && entry.cwd) || dir));
  const found = programs.flatMap((program) => which.sync(program, { nothrow: true }) ?? []);
  return { programs, code: [join(dir, 'node_modules'), ...withFolders([...named, ...found])] };
}

/** They hold the data that an agent is graded on. One that holds the config file is where agents run, too. */
function copiedFolders(setting: WorkerSetting): string[] {
  const originals = recipesIn(setting.config()).flatMap(({ folder, cwd }) =>
    folder && !isWithin(cwd, folder) ? folder : [],
  );
  return [copyFolderOf(setting), ...originals].filter(statOf);
}

function secretFiles(databaseUrl: string): string[] {
  const keys = new URLSearchParams(databaseUrl.split('?')[1]).getAll('sslkey');
  const variableFiles = process.execArgv.join('\0').match(/(?<=--env-file(-if-exists)?[=\0])[^\0]+/g) ?? [];
  // What `up` prints has secrets, and may be going to a file.
  const output = ['/proc/self/fd/1', '/proc/self/fd/2'].map(realPath);
  const files = [...keys, ...variableFiles, ...output].map((path) => resolve(path));
  return [...files.filter(isFile), ...CLIENT_FILES.map((name) => join(homedir(), name)).filter(statOf)];
}

export async function readBackstage({ db, temporalConfig }: Connected, setting: WorkerSetting): Promise<Backstage> {
  const config = setting.config();
  const { code, programs } = unsandboxed(config);
  const database = db.options.connectionString ?? '';
  const temporal = temporalConfig.connectionOptions.address ?? 'localhost';
  const urls = [database, /:\d+$/.test(temporal) ? temporal : `${temporal}:7233`, ...(setting.operatorUrls ?? [])];
  return {
    configFile: config && resolve(config.file),
    taskFiles: config ? taskFilesOf(config) : [],
    secrets: [resolve(setting.data), ...copiedFolders(setting), ...secretFiles(database)],
    code: [...ownCode(), ...code],
    programs,
    urls: [...urls.flatMap((url) => url ?? []), ...(await readUpstreamUrls(db))],
    gateway: { url: setting.publicUrl, hostSuffix: setting.hostSuffix ?? 'localhost' },
  };
}
