// Puts the content of the files that tasks name in place of their paths.
import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { isObject, type Path, Refusal, sentence } from '../../lib/issues.ts';
import type { UserError } from '../errors.ts';
import { parseSource, readText, type Source } from './source.ts';
import { isVariantsFile, parseVariants } from './variants-file.ts';

/** A file, and the place in the config that it fills. */
export interface Included {
  at: Path;
  source: Source;
}

function errorInFile(included: Included[], path: Path, message: string): UserError | undefined {
  const holder = included.findLast(
    ({ at }) => at.length < path.length && at.every((step, index) => path[index] === step),
  );
  return holder?.source.errorAt(path.slice(holder.at.length), message);
}

/** The config and its files as one source, whose errors name the file that holds the value at fault. */
export const including = (config: Source, included: Included[]): Source => ({
  value: config.value,
  errorAt: (path, message) => errorInFile(included, path, message) ?? config.errorAt(path, message),
});

/** The YAML parser knows lines, and is far slower on a large seed, so it reads JSON only to place an error. */
function parseDocument(file: string, text: string): Source {
  try {
    return { value: JSON.parse(text), errorAt: (path, message) => parseSource(file, text).errorAt(path, message) };
  } catch {
    return parseSource(file, text);
  }
}

const mapValues = (record: object, map: (value: unknown, key: string) => unknown): Record<string, unknown> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));

/** `onFile` hears of each file before it is read, also of one that is missing or wrong. */
export function withTaskFiles(
  written: Record<string, unknown>,
  dir: string,
  onFile?: (file: string) => void,
): { value: Record<string, unknown>; included: Included[] } {
  const included: Included[] = [];
  // Many tasks may start from one seed.
  const documents = new Map<string, Source>();

  function refuse(path: Path, reason: string): never {
    const message = sentence(path, reason);
    throw errorInFile(included, path, message) ?? new Refusal(message, { path, reason });
  }

  function include(at: Path, file: string, parse: (file: string) => Source): unknown {
    onFile?.(file);
    if (!existsSync(file)) refuse(at, `names the file ${file}, which does not exist`);
    const source = parse(file);
    included.push({ at, source });
    return source.value;
  }

  function document(file: string): Source {
    const source = documents.get(file) ?? parseDocument(file, readText(file));
    documents.set(file, source);
    return source;
  }

  const from = (folder: string, name: string): string => (isAbsolute(name) ? name : join(folder, name));

  function withFiles(given: unknown, name: string): unknown {
    const at = ['tasks', name];
    const task = typeof given === 'string' ? include(at, from(dir, given), document) : given;
    if (!isObject(task)) return task;
    const folder = typeof given === 'string' ? dirname(from(dir, given)) : dir;
    const { variants, data, params } = task;
    const read = { ...task };
    if (typeof variants === 'string') {
      if (!isVariantsFile(variants))
        refuse([...at, 'variants'], 'must be a list, or a file that ends in .jsonl or .csv');
      const rows = (file: string): Source => parseVariants(file, readText(file), isObject(params) ? params : {});
      read.variants = include([...at, 'variants'], from(folder, variants), rows);
    }
    if (isObject(data))
      read.data = mapValues(data, (seed, site) =>
        typeof seed === 'string' && !seed.includes('${params.')
          ? include([...at, 'data', site], from(folder, seed), document)
          : seed,
      );
    return read;
  }

  const { tasks } = written;
  return { value: isObject(tasks) ? { ...written, tasks: mapValues(tasks, withFiles) } : written, included };
}
