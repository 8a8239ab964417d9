import type { IncomingHttpHeaders } from 'node:http';
import { finished } from 'node:stream';
import { promisify } from 'node:util';
import { brotliDecompress, unzip } from 'node:zlib';
import type { Context } from 'koa';
import { IDEMPOTENCY_KEY_HEADER, WEBHOOK_TOKEN_QUERY } from '../api/automations/addresses.ts';
import { ApiError } from '../api/errors.ts';
import { own } from '../lib/issues.ts';
import { BodyMemory } from '../lib/memory.ts';
import { bearerToken, matchesHash } from '../lib/secrets.ts';
import { jsonOrText } from '../triggers/paths.ts';

const UNPACKERS: Record<string, (body: Buffer, options: { maxOutputLength: number }) => Promise<Buffer>> = {
  gzip: promisify(unzip),
  'x-gzip': promisify(unzip),
  deflate: promisify(unzip),
  br: promisify(brotliDecompress),
};

/** A request to a webhook address, with its whole body. */
export class Call {
  private parsed?: { value: unknown; form?: URLSearchParams };

  constructor(
    readonly headers: IncomingHttpHeaders,
    readonly body: Buffer,
    /** The body as it came, if that was compressed. */
    readonly packed?: Buffer,
  ) {}

  /** Empty if the header is missing. */
  header(name: string): string {
    return String(this.headers[name] ?? '');
  }

  /** The body as JSON, a form's fields or the JSON in its `payload` field, or else the body's text. */
  get json(): unknown {
    this.parsed ??= this.parse();
    return this.parsed.value;
  }

  /** The text that `json` was read from. */
  get text(): string {
    return this.form?.get('payload') ?? new TextDecoder().decode(this.body);
  }

  /** A percent-encoded form as JSON, and any other body as it is. */
  get readableBody(): Buffer {
    const { form } = this;
    // curl labels plain text as a form too.
    if (!form || !isEncodedForm(this.body.toString())) return this.body;
    if (form.size === 1 && form.has('payload')) return Buffer.from(this.text);
    const fields = new Map<string, string[]>();
    for (const [name, value] of form) if (!fields.get(name)?.push(value)) fields.set(name, [value]);
    const entries = [...fields].map(([name, values]) => [name, values.length > 1 ? values : values[0]]);
    return Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  }

  private get isLabelledForm(): boolean {
    return /^application\/x-www-form-urlencoded/i.test(this.header('content-type'));
  }

  private get form(): URLSearchParams | undefined {
    if (!this.isLabelledForm) return undefined;
    this.parsed ??= this.parse();
    return this.parsed.form;
  }

  private parse(): { value: unknown; form?: URLSearchParams } {
    const text = new TextDecoder().decode(this.body);
    // JSON first, since curl labels any data as a form.
    const value = jsonOrText(text);
    if (value !== text || !this.isLabelledForm) return { value };
    const form = new URLSearchParams(text);
    const payload = form.get('payload');
    return { form, value: payload === null ? Object.fromEntries(form) : jsonOrText(payload) };
  }
}

/** One that has escapes, all of which are UTF-8, so that decoding it loses nothing. */
function isEncodedForm(text: string): boolean {
  if (/\s/.test(text) || !text.split('&').every((field) => /^[\w.%+[\]-]+=/.test(field))) return false;
  try {
    return decodeURIComponent(text) !== text;
  } catch {
    return false;
  }
}

/** Undefined if the body is over `limit`, packed or unpacked. Any rest of it stays unread. */
export async function readCall({ req, res }: Context, limit: number): Promise<Call | 'no memory' | undefined> {
  const memory = new BodyMemory('webhooks');
  finished(res, () => memory.release());
  const sent = await memory.read(req, limit);
  if (sent === 'cut off') throw new ApiError('invalid-request', 'the body ended early');
  if (sent === 'too large') return undefined;
  const unpack = own(UNPACKERS, req.headers['content-encoding']?.toLowerCase() ?? '');
  if (sent === 'no memory') return sent;
  if (!unpack) return new Call(req.headers, sent);
  // Taken beforehand, since a few bytes can unpack to the whole limit.
  const room = new BodyMemory('webhooks');
  if (!room.take(limit)) return 'no memory';
  const body = await unpack(sent, { maxOutputLength: limit }).catch(({ code }) => code as string);
  room.release();
  // A body that cannot be unpacked is judged as it came.
  if (!Buffer.isBuffer(body)) return body === 'ERR_BUFFER_TOO_LARGE' ? undefined : new Call(req.headers, sent);
  if (!memory.take(body.length)) return 'no memory';
  return new Call(req.headers, body, sent);
}

/** The secret that the request carries, if it is the right one. A proxy may have added a bearer of its own. */
export function presentedSecret(ctx: Context, secretHash: Buffer | null): string | undefined {
  const isRight = (secret: unknown): secret is string =>
    typeof secret === 'string' && secretHash !== null && matchesHash(secret, secretHash);
  const bearer = bearerToken(ctx.req.headers.authorization);
  if (isRight(bearer)) return bearer;
  const token = ctx.query[WEBHOOK_TOKEN_QUERY];
  return isRight(token) ? token : undefined;
}

/** A quoted key and the same key bare are one key. A blank one is none. */
export function idempotencyKey(ctx: Context): string | undefined {
  const given = ctx.get(IDEMPOTENCY_KEY_HEADER);
  const key = /^"(.*)"$/s.exec(given)?.[1]?.replace(/\\(["\\])/g, '$1') ?? given;
  return key.trim() === '' ? undefined : key;
}

/** Takes the secret out before the body is stored, as it stands in text, in JSON and in an address. */
export function withoutSecret(body: Buffer, secret: string): Buffer {
  const inJson = JSON.stringify(secret).slice(1, -1);
  const spellings = new Set([secret, inJson, inJson.replaceAll('/', '\\/'), encodeURIComponent(secret)]);
  let clean = body;
  for (const spelling of spellings) {
    if (clean.includes(spelling)) clean = Buffer.from(clean.toString().replaceAll(spelling, '[secret]'));
  }
  return clean;
}
