// Rewrites the body of a site's answer, in that body's own charset.
import { isAscii, isUtf8 } from 'node:buffer';
import { getEncoding } from 'encoding-sniffer/sniffer';
import iconv from 'iconv-lite';
import { isJsonType } from '../matching/readings.ts';
import { asCodeUnits, asEntity } from './escapes.ts';
import { NotApplicable } from './limits.ts';
import { applyEach, type Change, type Format, type Rewritten, rewriteTexts } from './texts.ts';

export interface BodyJob {
  /** Unpacked. */
  bytes: Uint8Array;
  type: string;
  charset?: string;
  changes: Change[];
}

/** Answers that end, and can be read as text. */
export const isRewritable = (type: string): boolean =>
  /^text\/(?!event-stream)|[/+](json|xml|javascript|yaml)$|^$/.test(type);

function formatOf(type: string): Format {
  if (type === 'text/html' || type === '') return 'page';
  if (isJsonType(type)) return 'json';
  return /xml$/.test(type) ? 'markup' : 'plain';
}

const ASCII = 'ascii';

/** As a browser decides: by a byte order mark, the header, then the page's own word. */
function charsetOf(bytes: Buffer, format: Format, label?: string): string {
  const isMarkup = format === 'page' || format === 'markup';
  const unnamed = 'x-user-defined';
  const start = isMarkup ? bytes : bytes.subarray(0, 3);
  const named = getEncoding(start, { transportLayerEncodingLabel: label, defaultEncoding: unnamed });
  if (named !== unnamed) return named;
  // Clients guess differently at a page that names none, and all of them read ASCII.
  if (format === 'page' && isAscii(bytes)) return ASCII;
  return isUtf8(bytes) ? 'UTF-8' : 'windows-1252';
}

/** Writes the characters that the charset lacks as its format's escapes. */
function fitTo(charset: string, format: Format, text: string): string {
  if (/^utf/i.test(charset)) return text;
  const fitted = new Map<string, string>();
  function fit(character: string): string {
    if (charset !== ASCII && iconv.decode(iconv.encode(character, charset), charset) === character) return character;
    if (format === 'plain') throw new NotApplicable(`its charset, ${charset}, lacks a character of the rewrite`);
    return format === 'json' ? asCodeUnits(character) : asEntity(character);
  }
  return text.replace(/\P{ASCII}/gu, (character) => {
    if (!fitted.has(character)) fitted.set(character, fit(character));
    return fitted.get(character) as string;
  });
}

export async function rewriteBody({ type, changes, ...job }: BodyJob): Promise<Rewritten<Uint8Array>> {
  const bytes = Buffer.from(job.bytes.buffer, job.bytes.byteOffset, job.bytes.length);
  const format = formatOf(type);
  const charset = charsetOf(bytes, format, job.charset);
  if (!iconv.encodingExists(charset))
    return { answer: bytes, faults: changes.map(() => `its charset, ${charset}, cannot be written`) };
  const decoded = iconv.decode(bytes, charset, { stripBOM: false });
  const mark = decoded.startsWith('\ufeff') ? '\ufeff' : '';
  const { answer, faults } = await applyEach(decoded.slice(mark.length), changes, async (text, change) => {
    if (change.rewrite.html && format !== 'page' && format !== 'markup') throw new NotApplicable('it is not HTML');
    const [edited] = await rewriteTexts([text], change, format);
    return fitTo(charset, format, edited as string);
  });
  return { answer: iconv.encode(mark + answer, charset), faults };
}
