import { parse } from 'node:querystring';
import { MIMEType, TextDecoder } from 'node:util';
import { InvalidParams } from '../errors.ts';

/** Takes text with one character for each byte. */
export type Decode = (bytes: string) => string;
export type Fields = Record<string, string | string[]>;

const HIGH_BYTE = /[\x80-\xff]/;

export function charsetOf(contentType = ''): string {
  try {
    return (/charset/i.test(contentType) && new MIMEType(contentType).params.get('charset')) || 'UTF-8';
  } catch {
    throw new InvalidParams(`the Content-Type "${contentType}" is malformed`);
  }
}

/** Reads `what` in a charset, and refuses what a lenient decoder would turn into U+FFFD. A BOM is kept. */
export function decoderFor(charset: string, what: string): Decode {
  let decoder: TextDecoder;
  try {
    decoder = new TextDecoder(charset, { fatal: true, ignoreBOM: true });
  } catch {
    throw new InvalidParams(`${what} is in an unknown charset, "${charset}"`);
  }
  // TextDecoder takes ASCII to mean windows-1252.
  const asciiOnly = /ascii$/i.test(charset);
  const isUtf8 = decoder.encoding === 'utf-8';
  return (text) => {
    const isAscii = !HIGH_BYTE.test(text);
    if (isUtf8 && isAscii) return text;
    const bytes = Buffer.from(text, 'latin1');
    try {
      if (isUtf8) return decoder.decode(bytes);
      // As a stream, because some releases of Node otherwise read windows-1252 as Latin-1.
      if (isAscii || !asciiOnly) return decoder.decode(bytes, { stream: true }) + decoder.decode();
    } catch {}
    throw new InvalidParams(`${what} is not valid ${charset}`);
  };
}

const unescapeBytes = (text: string): string =>
  text.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));

/** Parses a form or query, given with one character for each byte. The escapes are bytes in its charset too. */
export function parseForm(text: string, decode: Decode): Fields {
  // `parse` swallows what its decoder throws, so the charset is applied afterwards.
  const fields = parse(text, '&', '=', { maxKeys: 0, decodeURIComponent: unescapeBytes }) as Fields;
  return Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [
      decode(name),
      Array.isArray(value) ? value.map(decode) : decode(value),
    ]),
  );
}
