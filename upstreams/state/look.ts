import { type BigIntStats, lstatSync, realpathSync } from 'node:fs';
import { join, relative } from 'node:path';
import { BadData } from './limits.ts';
import type { Write } from './records.ts';
import { leavesFolder } from './schema.ts';

export interface LookRequest {
  dir: string;
  /** Within `dir`. */
  path: string;
  /** Holds what the last look saw, so that any thread can take the next. */
  scratchDir: string;
  ignore: string[];
  /** The first look only remembers. */
  isFirst: boolean;
}

/** A kind of state. It gives the writes since its last look, and if it throws, the next look finds them. */
export type Look = (request: LookRequest) => Write[];

/** The app is in the middle of a write, so the look is worth trying again. */
export class MidWrite extends Error {}

/** The coarsest tick of a file system's clock. */
const TICK_MS = 2000;

export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

export const statOf = (path: string | Buffer): BigIntStats | undefined =>
  unlessMissing(() => lstatSync(path, { bigint: true }));

/**
 * Stays the same only while the file does, since no program can set `ctime` back.
 * A file that was just written has none: a second write in the same tick would leave its times as they are.
 */
export const stampOf = ({ ino, size, mtimeNs, ctimeNs, ctimeMs }: BigIntStats, now: number): string | undefined =>
  now - Number(ctimeMs) > TICK_MS ? `${ino} ${size} ${mtimeNs} ${ctimeNs}` : undefined;

/** The real path of the state, or nothing if it is not there. */
export function locate({ dir, path }: LookRequest, kind: 'file' | 'folder'): string | undefined {
  const root = realpathSync(dir);
  const real = unlessMissing(() => realpathSync(join(root, path)));
  if (!real) return undefined;
  if (leavesFolder(relative(root, real))) throw new BadData("a symbolic link leads out of the copy's folder");
  const stats = lstatSync(real);
  if (!(kind === 'file' ? stats.isFile() : stats.isDirectory())) throw new BadData(`it is not a ${kind}`);
  return real;
}
