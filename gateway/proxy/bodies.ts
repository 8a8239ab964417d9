// Gets the bodies of requests and answers that triggers read. What they mean is left to triggers/matching/readings.ts.

import type { IncomingMessage } from 'node:http';
import { finished, Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { brotliDecompress, unzip } from 'node:zlib';
import busboy from 'busboy';
import { type BodyMemory, SMALL_BYTES, type Unread } from '../../lib/memory.ts';
import { hasBody } from '../../lib/proxy.ts';
import { within } from '../../lib/timing.ts';
import {
  isFormType,
  isJsonType,
  type Lack,
  MAX_FIELDS,
  mayBeForm,
  mayBeJson,
  type RequestSource,
  unread,
} from '../../triggers/matching/readings.ts';
import type { RecordedBody } from '../../triggers/recorded.ts';
import type { Reading } from '../barrier/watch.ts';

export const MAX_ARGS_BYTES = 8 * 1024 * 1024;
export const MAX_CAPTURE_BYTES = 1024 * 1024;
const MAX_RECORDED_BYTES = 256 * 1024;
/** How long args are awaited from a client that is still sending when the site has answered. */
const LATE_BODY_MS = 2000;

const DECODERS: Record<string, (body: Buffer, options: { maxOutputLength: number }) => Promise<Buffer>> = {
  gzip: promisify(unzip),
  deflate: promisify(unzip),
  br: promisify(brotliDecompress),
};

/** Formats that hold fields, and that we cannot read. */
const OTHER_FORMATS = /^(application|text)\/(?!vnd\.openxml).*(xml|yaml|msgpack|cbor|proto|grpc|graphql|json)/;

type Content = Pick<RequestSource, 'body' | 'fields'> & { lack?: Lack };

const tooLarge = (what: string, limit: number): Lack => ({
  ...unread(`${what} was too large to read (over ${limit} bytes)`),
  kind: 'body_too_large',
});

const noMemory = (what: string, { isOwnersFault }: BodyMemory): Lack => ({
  ...unread(`${what} was not read, as the gateway held too many large bodies at once`),
  cause: isOwnersFault ? 'agent' : 'infrastructure',
});

const NOT_WHOLE = unread('a request body had not arrived whole');

const guess = (lack: Lack): Content => ({ lack: { ...lack, isGuess: true } });

export const mediaType = ({ headers }: IncomingMessage): string =>
  headers['content-type']?.split(';')[0]?.trim().toLowerCase() ?? '';

export const charsetOf = ({ headers }: IncomingMessage): string | undefined =>
  /;\s*charset\s*=\s*"?([^";\s]+)/i.exec(headers['content-type'] ?? '')?.[1];

const encodingOf = ({ headers }: IncomingMessage): string => headers['content-encoding']?.toLowerCase() || 'identity';

export const isJson = (message: IncomingMessage): boolean => isJsonType(mediaType(message));

/** What a client offers a site, less the codings that we could not read its answer in. */
export const readableEncodings = (offered: string): string =>
  offered
    .split(',')
    .filter((coding) => Object.hasOwn(DECODERS, String(coding.split(';')[0]).trim().toLowerCase()))
    .join(',') || 'identity';

export async function unpack(
  message: IncomingMessage,
  body: Buffer,
  limit: number,
  what: string,
  memory: BodyMemory,
): Promise<Buffer | Lack> {
  const encoding = encodingOf(message);
  if (encoding === 'identity') return body;
  if (!Object.hasOwn(DECODERS, encoding)) return unread(`${what} is compressed in a way that cannot be read`);
  try {
    const plain = await (DECODERS[encoding] as (typeof DECODERS)[string])(body, { maxOutputLength: limit });
    return memory.take(plain.length) ? plain : noMemory(what, memory);
  } catch (error) {
    return error instanceof RangeError ? tooLarge(what, limit) : unread(`${what} could not be decompressed`);
  }
}

export async function resultOf(
  response: IncomingMessage,
  body: Buffer | Unread | undefined,
  memory: BodyMemory,
): Promise<Reading> {
  const nothing = { value: null };
  if (!isJson(response) || body?.length === 0 || body === 'cut off') return { source: nothing };
  const what = 'a JSON response';
  const isRead = Buffer.isBuffer(body) && body.length <= MAX_CAPTURE_BYTES;
  const lack = body === 'no memory' ? noMemory(what, memory) : tooLarge(what, MAX_CAPTURE_BYTES);
  const plain = isRead ? await unpack(response, body, MAX_CAPTURE_BYTES, what, memory) : lack;
  if (Buffer.isBuffer(plain)) return { source: { text: new TextDecoder().decode(plain) } };
  return { source: nothing, lack: { cause: 'scenario', ...plain } };
}

const TEXT_TYPES = /^text\/(?!event-stream)|^application\/((.*\+)?(json|xml)|x-www-form-urlencoded|graphql)$|^$/;

export const recordedAs = (type: string, bytes: Buffer): RecordedBody =>
  bytes.length <= MAX_RECORDED_BYTES ? { type, text: bytes.toString() } : { type, omitted: 'too large' };

/** Reads a body whole if it is text, and small. Otherwise it goes on as it would have. */
export async function recordBody(
  message: IncomingMessage,
  memory: BodyMemory,
): Promise<{ read?: Buffer | Unread; kept: RecordedBody }> {
  const type = mediaType(message);
  // With no type and no length, it may be a stream that never ends.
  const isText = TEXT_TYPES.test(type) && (type !== '' || 'content-length' in message.headers);
  if (!isText) return { kept: { type, omitted: 'not text' } };
  const read = await memory.read(message, MAX_RECORDED_BYTES);
  const bytes = Buffer.isBuffer(read) ? await unpack(message, read, MAX_RECORDED_BYTES, 'it', memory) : read;
  if (Buffer.isBuffer(bytes)) return { read, kept: recordedAs(type, bytes) };
  return { read, kept: { type, omitted: typeof bytes === 'string' ? bytes : bytes.detail } };
}

/** A form of many fields, parsed in one go, would hold up every other env. */
async function* inSlices(body: Buffer): AsyncGenerator<Buffer> {
  for (let at = 0; at < body.length; at += SMALL_BYTES) {
    if (at > 0) await nextTurn();
    yield body.subarray(at, at + SMALL_BYTES);
  }
}

/** Takes a request's args from its body as the bytes go by to the site. */
export class ArgsReader {
  private content: Promise<Content> | undefined;

  constructor(
    private readonly request: IncomingMessage,
    private readonly known: Pick<RequestSource, 'query' | 'takesLast'>,
    private readonly memory: BodyMemory,
  ) {}

  /** Call in the same turn of the event loop as whatever consumes the body, or with what came of reading it. */
  listen(body?: Buffer | Unread): void {
    const { request, memory } = this;
    if (!hasBody(request)) return;
    if (typeof body === 'string') {
      const lack =
        body === 'no memory'
          ? noMemory('a request body', memory)
          : unread('a request body was cut off, or too large to hold');
      this.content = Promise.resolve({ lack });
      return;
    }
    const read = mediaType(request) === 'multipart/form-data' ? textFields : wholeBody;
    this.content = read(request, body ? Readable.from(inSlices(body)) : request, memory);
  }

  async read(): Promise<Reading> {
    const { content = Promise.resolve({}), request } = this;
    const arrived = request.readableEnded || !hasBody(request) ? await content : await within(LATE_BODY_MS, content);
    const { lack, ...read }: Content = arrived ?? { lack: NOT_WHOLE };
    return { source: { request: { ...this.known, ...read } }, lack };
  }
}

function wholeBody(request: IncomingMessage, source: Readable, memory: BodyMemory): Promise<Content> {
  const what = 'a request body';
  const type = mediaType(request);
  const isLabelled = isJsonType(type) || isFormType(type);
  const isPacked = encodingOf(request) !== 'identity';
  const unknownFormat = OTHER_FORMATS.test(type) ? guess(unread(`${what} is in a format that cannot be read`)) : {};
  // With no label to go by, something packed is as likely to be a file.
  const lacking = (lack: Lack): Content => (isPacked && !isLabelled ? guess(lack) : { lack });

  const mayHoldArgs = (bytes: Buffer): boolean => isLabelled || mayBeJson(bytes) || mayBeForm(type, bytes);

  async function contentOf(body: Buffer | Unread): Promise<Content> {
    if (body === 'cut off') return { lack: NOT_WHOLE };
    if (body === 'too large') return lacking(tooLarge(what, MAX_ARGS_BYTES));
    const bytes =
      body === 'no memory' ? noMemory(what, memory) : await unpack(request, body, MAX_ARGS_BYTES, what, memory);
    if (!Buffer.isBuffer(bytes)) return lacking(bytes);
    return mayHoldArgs(bytes) ? { body: { bytes, type, charset: charsetOf(request) } } : unknownFormat;
  }

  const fits = Number(request.headers['content-length'] ?? 0) <= MAX_ARGS_BYTES;
  let isFile = false;
  // Its first bytes show a file, which then streams past unread.
  source.once('data', (chunk) => {
    isFile = !isPacked && !mayHoldArgs(chunk);
  });
  const body = memory.collect(source, () => (isFile || !fits ? 0 : MAX_ARGS_BYTES));
  return body.then((read) => (isFile ? unknownFormat : contentOf(read)));
}

/** Files stream past unread, so an upload of any size costs no memory. */
function textFields(request: IncomingMessage, source: Readable, memory: BodyMemory): Promise<Content> {
  const malformed = guess(unread('a form could not be parsed'));
  return new Promise<Content>((resolve) => {
    const pairs: string[] = [];
    const parser = busboy({
      headers: request.headers,
      defParamCharset: 'utf8',
      defCharset: charsetOf(request),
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
      if (openFiles === 0 && !memory.take(chunk.length)) stop(noMemory("a form's text", memory));
    };
    parser.on('file', (name, file, { filename }) => {
      // busboy takes any part of type application/octet-stream for a file, where sites go by its file name.
      if (filename === undefined) {
        const chunks: Buffer[] = [];
        let bytes = 0;
        file.on('data', (chunk) => {
          bytes += chunk.length;
          if (bytes > MAX_ARGS_BYTES) overflow();
          else chunks.push(chunk);
        });
        finished(file, () => addField(name, Buffer.concat(chunks).toString()));
        return;
      }
      openFiles++;
      finished(file.resume(), () => openFiles--);
    });
    const stop = (lack?: Lack): void => {
      source.off('data', feed);
      resolve({ fields: `[${pairs.splice(0).join()}]`, lack });
    };
    const overflow = (): void => stop(tooLarge("a form's text", MAX_ARGS_BYTES));
    let size = 0;
    const addField = (name = '', value: string): void => {
      size += name.length + value.length;
      if (size > MAX_ARGS_BYTES || pairs.push(JSON.stringify([name, value])) > MAX_FIELDS) overflow();
    };
    parser.on('field', (name, value, { valueTruncated }) => {
      if (value === undefined) stop(unread("a form's field is in a character set that cannot be read"));
      else if (valueTruncated) overflow();
      else addField(name, value);
    });
    parser
      .on('fieldsLimit', overflow)
      .on('error', () => stop(malformed.lack))
      .on('close', () => stop());
    source.on('data', feed).once('end', () => guarded(() => parser.end()));
    // busboy refuses to start on a form with no boundary.
  }).catch(() => malformed);
}
