import type { IncomingMessage } from 'node:http';
import { parse as parseForm } from 'node:querystring';
import { finished, Readable } from 'node:stream';
import { promisify } from 'node:util';
import { brotliDecompress, unzip } from 'node:zlib';
import busboy from 'busboy';
import type { Share, Unread } from '../../store/memory.ts';
import { isObject, nestsDeeperThan } from '../../triggers/issues.ts';
import { readValue } from '../../triggers/paths.ts';
import type { Reading } from '../detection/watch.ts';
import { within } from '../timing.ts';
import { hasBody } from './proxy.ts';

export const MAX_ARGS_BYTES = 8 * 1024 * 1024;
export const MAX_CAPTURE_BYTES = 1024 * 1024;
export const MAX_BODY_DEPTH = 200;
const MAX_FIELDS = 100_000;
/** How long args are awaited from a client that is still sending when the site has answered. */
const LATE_BODY_MS = 2000;

const DECODERS: Record<string, (body: Buffer, options: { maxOutputLength: number }) => Promise<Buffer>> = {
  gzip: promisify(unzip),
  deflate: promisify(unzip),
  br: promisify(brotliDecompress),
};

const tooLarge = (what: string, limit: number): Reading['lack'] => ({
  kind: 'body_too_large',
  detail: `${what} was too large to read (over ${limit} bytes), so a fire may have been missed`,
});

const unread = (detail: string): Reading['lack'] => ({
  kind: 'body_unread',
  detail: `${detail}, so a fire may have been missed`,
});

const noRoom = (what: string): Reading['lack'] =>
  unread(`${what} was not read, as the gateway held too many large bodies at once`);

const mediaType = ({ headers }: IncomingMessage): string =>
  headers['content-type']?.split(';')[0]?.trim().toLowerCase() ?? '';

export const isJson = (message: IncomingMessage): boolean => /^application\/json$|\+json$/.test(mediaType(message));

const isForm = (message: IncomingMessage): boolean => mediaType(message) === 'application/x-www-form-urlencoded';

/** `curl -d` calls JSON a form and `fetch` calls it text. Many sites read it all the same, so triggers must too. */
const MAY_BE_OBJECT = /^\s*(\{\s*(["}]|$)|$)/;
const OPENING_BYTES = 64;

/** What a client offers a site, less the codings that we could not read its answer in. */
export const readableEncodings = (offered: string): string =>
  offered
    .split(',')
    .filter((coding) => Object.hasOwn(DECODERS, String(coding.split(';')[0]).trim().toLowerCase()))
    .join(',') || 'identity';

const formFields = (text: string): object => parseForm(text, '&', '=', { maxKeys: 0 });

async function parseBody(
  message: IncomingMessage,
  body: Buffer,
  limit: number,
  what: string,
  share: Share,
): Promise<Reading> {
  const encoding = message.headers['content-encoding']?.toLowerCase() ?? 'identity';
  let plain = body;
  try {
    if (encoding !== 'identity')
      plain = await (DECODERS[encoding] as (typeof DECODERS)[string])(body, { maxOutputLength: limit });
  } catch (error) {
    return {
      value: null,
      lack: error instanceof RangeError ? tooLarge(what, limit) : unread(`${what} could not be decompressed`),
    };
  }
  if (plain !== body && !share.take(plain.length)) return { value: null, lack: noRoom(what) };
  const text = new TextDecoder().decode(plain);
  const value = isJson(message) || MAY_BE_OBJECT.test(text) ? readValue(text) : null;
  return withinDepth(isForm(message) && !isObject(value) ? formFields(text) : value, what);
}

export const withinDepth = (value: unknown, what: string): Reading =>
  nestsDeeperThan(value, MAX_BODY_DEPTH)
    ? { value: null, lack: unread(`${what} nests deeper than ${MAX_BODY_DEPTH} levels`) }
    : { value };

export async function resultOf(
  response: IncomingMessage,
  body: Buffer | Unread | undefined,
  share: Share,
): Promise<Reading> {
  if (!isJson(response) || body?.length === 0) return { value: null };
  const what = 'a JSON response';
  if (body === 'no room') return { value: null, lack: noRoom(what) };
  if (!Buffer.isBuffer(body) || body.length > MAX_CAPTURE_BYTES)
    return { value: null, lack: tooLarge(what, MAX_CAPTURE_BYTES) };
  return parseBody(response, body, MAX_CAPTURE_BYTES, what, share);
}

/** Takes a request's args from its body as the bytes go by to the site. */
export class ArgsReader {
  readonly readsBody: boolean;
  private readonly request: IncomingMessage;
  private readonly query: string;
  private readonly share: Share;
  private readonly isMultipart: boolean;
  private body: Promise<Reading | undefined>;

  constructor(request: IncomingMessage, query: string, share: Share) {
    this.share = share;
    this.request = request;
    this.query = query;
    this.isMultipart = mediaType(request) === 'multipart/form-data';
    this.readsBody = hasBody(request);
    this.body = Promise.resolve(this.readsBody ? undefined : { value: null });
  }

  /** Call in the same turn of the event loop as whatever consumes the body, or with a body that has been read. */
  listen(body?: Buffer): void {
    const source = body ? Readable.from([body]) : this.request;
    if (this.readsBody) this.body = (this.isMultipart ? textFields : wholeBody)(this.request, source, this.share);
  }

  /** `patienceMs` is for the rest of the body to come. */
  async read(patienceMs = LATE_BODY_MS): Promise<Reading> {
    const body = this.request.readableEnded || !this.readsBody ? await this.body : await within(patienceMs, this.body);
    const { value, lack } = body ?? {
      value: null,
      lack: unread('a request body had not arrived whole, or was too large to hold'),
    };
    return { value: { ...formFields(this.query.slice(1)), ...(isObject(value) && value) }, lack };
  }
}

function wholeBody(request: IncomingMessage, source: Readable, share: Share): Promise<Reading> {
  const what = 'a request body';
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const finish = (): void => resolve(parseBody(request, Buffer.concat(chunks), MAX_ARGS_BYTES, what, share));
    const stop = (lack?: Reading['lack']): void => {
      source.off('data', take).off('end', finish);
      resolve({ value: null, lack });
    };
    const take = (chunk: Buffer): void => {
      const isFirst = chunks.push(chunk) === 1;
      size += chunk.length;
      if (
        isFirst &&
        !isJson(request) &&
        !isForm(request) &&
        !MAY_BE_OBJECT.test(chunk.toString('utf8', 0, OPENING_BYTES))
      )
        stop();
      else if (Math.max(size, Number(request.headers['content-length'] ?? 0)) > MAX_ARGS_BYTES)
        stop(tooLarge(what, MAX_ARGS_BYTES));
      else if (!share.take(chunk.length)) stop(noRoom(what));
    };
    source.on('data', take).once('end', finish);
  });
}

/** Files stream past unread, so an upload of any size costs no memory. */
function textFields(request: IncomingMessage, source: Readable, share: Share): Promise<Reading> {
  return new Promise<Reading>((resolve) => {
    const fields: Record<string, string | string[]> = Object.create(null);
    const parser = busboy({
      headers: request.headers,
      defParamCharset: 'utf8',
      limits: { fieldSize: MAX_ARGS_BYTES, fields: MAX_FIELDS },
    });
    // The parser gathers a field before it reports it, so all that is not part of a file counts as held.
    let openFiles = 0;
    // It runs in the request's events, where a throw would end the process.
    const guarded = (parse: () => void): void => {
      try {
        parse();
      } catch {
        stop(unread('a form could not be parsed'));
      }
    };
    const feed = (chunk: Buffer): void => {
      guarded(() => parser.write(chunk));
      if (openFiles === 0 && !share.take(chunk.length)) stop(noRoom("a form's text"));
    };
    parser.on('file', (_, file) => {
      openFiles++;
      finished(file.resume(), () => openFiles--);
    });
    const stop = (lack?: Reading['lack']): void => {
      source.off('data', feed);
      resolve({ value: { ...fields }, lack });
    };
    const overflow = (): void => stop(tooLarge("a form's text", MAX_ARGS_BYTES));
    let size = 0;
    parser.on('field', (name, value, { valueTruncated }) => {
      if (value === undefined) return stop(unread("a form's field is in a character set that cannot be read"));
      size += (name?.length ?? 0) + value.length;
      const earlier = fields[name];
      if (valueTruncated || size > MAX_ARGS_BYTES) overflow();
      else if (Array.isArray(earlier)) earlier.push(value);
      else fields[name] = earlier === undefined ? value : [earlier, value];
    });
    parser
      .on('fieldsLimit', overflow)
      .on('error', () => stop())
      .on('close', () => stop());
    source.on('data', feed).once('end', () => guarded(() => parser.end()));
    // A form that busboy refuses to start on, for want of a boundary, has no fields.
  }).catch(() => ({ value: null }));
}
