import { lstatSync, readdirSync, readlinkSync, type Stats } from 'node:fs';
import { join, resolve } from 'node:path';

const MAX_LINKS = 40;

export const isWithin = (path: string, folder: string): boolean =>
  path === folder || path.startsWith(folder === '/' ? folder : `${folder}/`);

/** Does not follow a link. Undefined if the path is missing or out of reach. */
export function statOf(path: string): Stats | undefined {
  try {
    return lstatSync(path);
  } catch {
    return undefined;
  }
}

export function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}

/** Each link that opening `path` passes, and last where it leads. Whoever can replace one of them decides what opens. */
export function stepsTo(path: string): string[] {
  const links: string[] = [];
  const names = resolve(path).split('/');
  let reached = '/';
  while (names.length > 0) {
    const next = join(reached, names.shift() as string);
    if (links.length < MAX_LINKS && statOf(next)?.isSymbolicLink()) {
      const target = readlinkSync(next);
      links.push(next);
      names.unshift(...target.split('/'));
      if (target.startsWith('/')) reached = '/';
    } else reached = next;
  }
  return [...links, reached];
}

export const realPath = (path: string): string => stepsTo(path).at(-1) as string;

/** The existing paths that arguments or variables name, as in `site.js`, `--config=a.json` and `bin:lib`. */
export const pathsIn = (words: string[], folder: string): string[] =>
  [...new Set(words.flatMap((word) => [word, ...word.split(/[\s=:]+/)]))]
    .filter(Boolean)
    .map((word) => resolve(folder, word))
    .filter(statOf);
