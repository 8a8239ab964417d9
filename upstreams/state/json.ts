import { readFileSync, statSync } from 'node:fs';
import { ignoring } from './ignore.ts';
import { NotJson, parseDocument, recordsIn } from './json-records.ts';
import { checkSize, MAX_DOCUMENT_BYTES } from './limits.ts';
import { type Look, locate, MidWrite } from './look.ts';
import { type Found, writesBetween } from './records.ts';
import { recall, remember } from './scratch.ts';

export const lookAtJson: Look = (request) => {
  const file = locate(request, 'file');
  if (file) checkSize(statSync(file).size, MAX_DOCUMENT_BYTES);
  const bytes = file ? readFileSync(file) : Buffer.from('{}');
  const last = recall<Buffer>(request);
  if (last?.equals(bytes)) return [];

  const recordsOf = (text: Buffer): Iterable<Found> => recordsIn(parseDocument(text), ignoring(request.ignore));
  try {
    const now = recordsOf(bytes);
    const writes = last ? writesBetween(recordsOf(last), now) : [];
    remember(request, bytes);
    return writes;
  } catch (error) {
    throw error instanceof NotJson ? new MidWrite(error.message, { cause: error }) : error;
  }
};
