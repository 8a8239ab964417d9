import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import {
  type BigIntStats,
  closeSync,
  constants,
  fstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Minimatch } from 'minimatch';
import { ignoring } from './ignore.ts';
import { BadData, checkChanges, checkSize, MAX_FILES, MAX_STATE_BYTES, MAX_VALUE_BYTES } from './limits.ts';
import { type Look, locate, MidWrite, stampOf, statOf, unlessMissing } from './look.ts';
import { type Fields, type Found, toRecord, writesBetween } from './records.ts';
import { recall, remember } from './scratch.ts';

const COLLECTION = 'files';
const NAMES_A_FIELD = /^files\.(type|mode|size|content|sha256|target)$/;
const SLASH = Buffer.from('/');
const chunk = Buffer.allocUnsafe(4 * MAX_VALUE_BYTES);

interface Entry {
  stamp?: string;
  fields: Fields;
  /** Where a text file's content is in the scratch file of texts. */
  textAt?: number;
}

/** A name that is not UTF-8 is spelt as its bytes after a slash, which no other name holds. */
const spell = (name: Buffer): string => (isUtf8(name) ? name.toString() : `/${name.toString('hex')}`);

function* walk(root: string, isIgnored: (id: string) => boolean): Generator<[string, Buffer, BigIntStats]> {
  const folders: [prefix: string, path: Buffer][] = [['', Buffer.from(root)]];
  for (const [prefix, folder] of folders) {
    for (const name of unlessMissing(() => readdirSync(folder, 'buffer')) ?? []) {
      const id = prefix + spell(name);
      const path = Buffer.concat([folder, SLASH, name]);
      const stats = isIgnored(id) ? undefined : statOf(path);
      if (!stats) continue;
      if (stats.isDirectory()) folders.push([`${id}/`, path]);
      yield [id, path, stats];
    }
  }
}

function readContent(path: Buffer, { size }: BigIntStats): { size: number; sha256: string; text?: Buffer } {
  // The flags matter if the file has just been swapped for a link or a FIFO.
  const file = unlessMissing(() => openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK));
  if (file === undefined) throw new MidWrite('its files keep changing');
  try {
    const hash = createHash('sha256');
    for (let position = 0; position < size; ) {
      const length = readSync(file, chunk, 0, Math.min(chunk.length, Number(size) - position), position);
      if (length === 0) throw new MidWrite('its files keep changing');
      hash.update(chunk.subarray(0, length));
      position += length;
    }
    const content = chunk.subarray(0, Number(size));
    const isText = size <= MAX_VALUE_BYTES && isUtf8(content) && !content.includes(0);
    return { size: Number(size), sha256: hash.digest('hex'), text: isText ? content : undefined };
  } finally {
    closeSync(file);
  }
}

function readEntry(path: Buffer, stats: BigIntStats, last: Entry | undefined, texts: number): Entry {
  if (stats.isSymbolicLink()) return { fields: { type: 'link', target: spell(readlinkSync(path, 'buffer')) } };
  const mode = (Number(stats.mode) & 0o7777).toString(8);
  if (!stats.isFile()) return { fields: { type: stats.isDirectory() ? 'folder' : 'special', mode } };
  const { text, size, sha256 } = readContent(path, stats);
  const fields = { type: 'file', mode, size, sha256 };
  if (!text || last?.fields.sha256 === sha256) return { fields, textAt: text && last?.textAt };
  const textAt = fstatSync(texts).size;
  writeFileSync(texts, text);
  return { fields, textAt };
}

function withContent({ fields, textAt }: Entry, texts: number): Fields {
  if (textAt === undefined) return fields;
  const { sha256: _, ...rest } = fields;
  return { ...rest, content: chunk.toString('utf8', 0, readSync(texts, chunk, 0, fields.size as number, textAt)) };
}

export const lookAtFiles: Look = (request) => {
  const root = locate(request, 'folder');
  const globs = request.ignore
    .filter((entry) => !NAMES_A_FIELD.test(entry))
    .map((glob) => new Minimatch(glob.replace(/^\.?\/|\/$/g, ''), { dot: true, nonegate: true, nocomment: true }));
  const ignored = ignoring(request.ignore.filter((entry) => NAMES_A_FIELD.test(entry)));
  const last = recall<Map<string, Entry>>(request) ?? new Map<string, Entry>();
  const now = new Map<string, Entry>();
  const startedAt = Date.now();
  const texts = openSync(join(request.scratchDir, 'texts'), 'a+');

  function* differing(entries: Map<string, Entry>, others: Map<string, Entry>): Generator<Found> {
    let count = 0;
    for (const [id, entry] of entries) {
      if (isDeepStrictEqual(entry.fields, others.get(id)?.fields)) continue;
      checkChanges(++count);
      yield toRecord(COLLECTION, withContent(entry, texts), ignored, { key: id, id });
    }
  }

  try {
    let bytes = 0;
    let hasRead = request.isFirst;
    for (const [id, path, stats] of root ? walk(root, (id) => globs.some((glob) => glob.match(id))) : []) {
      if (now.size === MAX_FILES) throw new BadData(`it holds more than ${MAX_FILES} files and folders`);
      bytes += Number(stats.size);
      checkSize(bytes, MAX_STATE_BYTES);
      const stamp = stampOf(stats, startedAt);
      const earlier = last.get(id);
      const isSame = earlier?.stamp !== undefined && earlier.stamp === stamp;
      now.set(id, isSame ? earlier : { ...readEntry(path, stats, earlier, texts), stamp });
      hasRead ||= !isSame;
    }
    if (!hasRead && now.size === last.size) return [];
    const writes = request.isFirst ? [] : writesBetween(differing(last, now), differing(now, last));
    remember(request, now);
    return writes;
  } finally {
    closeSync(texts);
  }
};
