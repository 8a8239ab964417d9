import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ignoring } from './ignore.ts';
import { NotJson, parseDocument, recordsIn } from './json-records.ts';
import type { Look } from './look.ts';
import { type Found, writesBetween } from './records.ts';
import { recall, remember } from './scratch.ts';

interface Output {
  bytes: Buffer;
  /** The first output decides, so that JSON that is later cut short is an error and not a change. */
  isJson: boolean;
}

function isJson(bytes: Buffer): boolean {
  try {
    parseDocument(bytes);
    return true;
  } catch (error) {
    if (error instanceof NotJson) return false;
    throw error;
  }
}

function linesIn(bytes: Buffer): object {
  if (!isUtf8(bytes)) throw new Error('it is not UTF-8 text');
  const lines = bytes.toString().split('\n');
  if (lines.at(-1) === '') lines.pop();
  return { lines: lines.map((text) => ({ text })) };
}

/** Looks at a file that holds what a command printed. */
export const lookAtOutput: Look = (request) => {
  const bytes = readFileSync(join(request.dir, request.path));
  const last = recall<Output>(request);
  if (last?.bytes.equals(bytes)) return [];

  const output = { bytes, isJson: last?.isJson ?? isJson(bytes) };
  const recordsOf = (text: Buffer): Iterable<Found> =>
    recordsIn((output.isJson ? parseDocument : linesIn)(text), ignoring(request.ignore));
  const now = recordsOf(bytes);
  const writes = last ? writesBetween(recordsOf(last.bytes), now) : [];
  remember(request, output);
  return writes;
};
