// Lays out the files that an agent sees under bubblewrap.
import { readFileSync, readlinkSync, type Stats } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { type FileRules, SETTINGS_FOLDERS } from './files.ts';
import { entriesOf, isWithin, realPath, statOf, stepsTo } from './paths.ts';

/** A `copy` can be changed, and is thrown away. So is what is put into an `empty` folder. */
type Mode = 'read' | 'write' | 'copy' | 'empty' | 'null';

export interface MountOptions {
  /** Paths that stay visible even if they are in a temporary folder. */
  needed: string[];
  temporary: string[];
  hasOverlays: boolean;
  /** Gives the descriptor on which bubblewrap can read the file, unless the file is not to be copied. */
  open(path: string, stats: Stats): number | undefined;
}

const KERNEL = ['/proc', '/dev'];
const LOGIN_FILE = /auth|cred|token/i;

const linesOf = (file: string): string[] => readFileSync(file, 'utf8').split('\n');

const mountPoints = (): string[] =>
  linesOf('/proc/self/mountinfo')
    .flatMap((line) => line.split(' ')[4] ?? [])
    .map((path) => path.replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8))));

/** Those that something listens on, and those mounted into a container. A read-only mount does not close a socket. */
function sockets(mounted: string[]): string[] {
  const bound = linesOf('/proc/net/unix').flatMap((line) => / (\/.*)$/.exec(line)?.[1] ?? []);
  return [...new Set([...bound, ...mounted])].filter((path) => statOf(path)?.isSocket()).map(realPath);
}

class Layout {
  /** Each path's mode holds for what is below it, down to the next path. */
  readonly modes = new Map<string, Mode>([['/', 'read']]);

  constructor(private readonly neverShown: Set<string>) {}

  private canShow(path: string): boolean {
    return !this.neverShown.has(path) && (path === '/' || this.canShow(dirname(path)));
  }

  modeAt(path: string): Mode {
    return this.modes.get(path) ?? this.modeAt(dirname(path));
  }

  show(path: string, mode: Mode): void {
    if (this.canShow(path)) this.modes.set(path, mode);
  }

  /** Mounts a folder's entries one by one, so that what is put there later never shows. */
  split(folder: string): void {
    const mode = this.modeAt(folder);
    if (mode === 'empty' || !statOf(folder)) return;
    this.modes.set(folder, 'empty');
    for (const entry of entriesOf(folder)) if (!this.modes.has(entry)) this.show(entry, mode);
  }

  hide(path: string): void {
    if (statOf(path)?.isDirectory()) this.modes.set(path, 'empty');
    // A mount over the file itself would fall away when the file is replaced by a rename.
    else this.split(dirname(path));
  }
}

function layOut(rules: FileRules, { needed, temporary, hasOverlays }: MountOptions, mounted: string[]): Layout {
  const layout = new Layout(new Set([...rules.hidden, ...KERNEL]));
  const emptied = [...temporary, '/run'].map(realPath).sort((one, other) => other.length - one.length);
  for (const step of needed.flatMap(stepsTo)) {
    const folder = emptied.find((each) => isWithin(dirname(step), each));
    // A program needs the files around it, but /run is where the system's sockets are.
    if (folder)
      layout.show(folder === '/run' ? step : join(folder, relative(folder, step).split('/')[0] ?? ''), 'read');
  }
  for (const folder of rules.borrowed) layout.show(folder, 'copy');
  for (const folder of rules.own) layout.show(folder, 'write');
  // A renewed login must be kept, since the old one stops working.
  const logins = rules.settings.flatMap(entriesOf).filter((path) => LOGIN_FILE.test(basename(path)));
  for (const path of hasOverlays ? logins.filter((each) => statOf(each)?.isFile()) : rules.settings)
    layout.show(path, 'write');
  for (const folder of emptied) layout.show(folder, 'empty');

  layout.split('/');
  const canOverlay = (folder: string): boolean =>
    hasOverlays && !mounted.some((point) => point !== folder && isWithin(point, folder));
  for (const folder of rules.borrowed) {
    for (const each of [folder, ...SETTINGS_FOLDERS.map((name) => join(folder, name))])
      if (realPath(each) === each && layout.modeAt(each) === 'copy' && !canOverlay(each)) layout.split(each);
  }
  for (const path of rules.hidden) layout.hide(path);
  for (const socket of sockets(mounted)) {
    const mode = layout.modeAt(dirname(socket));
    if (mode === 'write') layout.show(socket, 'null');
    else layout.split(dirname(socket));
  }
  for (const [path, mode] of layout.modes)
    if (mode === 'copy' && statOf(path)?.isDirectory() && !canOverlay(path)) layout.modes.set(path, 'read');
  return layout;
}

function flagsFor(path: string, mode: Mode, { open }: MountOptions): string[] {
  if (mode === 'empty') return path === '/' ? [] : ['--tmpfs', path];
  if (mode === 'null') return ['--ro-bind', '/dev/null', path];
  const stats = statOf(path);
  if (stats?.isSymbolicLink()) return ['--symlink', readlinkSync(path), path];
  if (!stats?.isDirectory() && !stats?.isFile()) return [];
  if (mode === 'copy' && stats.isDirectory()) return ['--overlay-src', path, '--tmp-overlay', path];
  const fd = mode === 'copy' ? open(path, stats) : undefined;
  if (fd !== undefined) return ['--perms', `0${(stats.mode & 0o777).toString(8)}`, '--file', String(fd), path];
  return [mode === 'write' ? '--bind-try' : '--ro-bind-try', path, path];
}

export function mountFlags(rules: FileRules, options: MountOptions): string[] {
  const { modes } = layOut(rules, options, mountPoints());
  const parentsFirst = [...modes].sort(([one], [other]) => one.length - other.length);
  return [
    ...['--dev', '/dev', '--proc', '/proc'],
    // Root needs no capability to write kernel settings, some of which name programs for the kernel to run.
    ...['--ro-bind', '/proc/sys', '/proc/sys'],
    ...parentsFirst.flatMap(([path, mode]) => flagsFor(path, mode, options)),
  ];
}
