import type { IncomingHttpHeaders } from 'node:http';
import { finished } from 'node:stream';
import type { Context } from 'koa';
import { IDEMPOTENCY_KEY_HEADER, WEBHOOK_TOKEN_QUERY } from '../api/automations/addresses.ts';
import { ApiError } from '../api/errors.ts';
import { BodyMemory, NO_MEMORY } from '../lib/memory.ts';
import { bearerToken, matchesHash } from '../lib/secrets.ts';
import { jsonOrText } from '../triggers/paths.ts';

/** A request to a webhook address, with its whole body. */
export class Call {
  private parsed?: { value: unknown };

  constructor(
    readonly headers: IncomingHttpHeaders,
    readonly body: Buffer,
  ) {}

  /** Empty if the header is missing. */
  header(name: string): string {
    return String(this.headers[name] ?? '');
  }

  /** The body as JSON, a form's fields or the JSON in its `payload` field, or else the body's text. */
  get json(): unknown {
    this.parsed ??= { value: this.parse() };
    return this.parsed.value;
  }

  private parse(): unknown {
    const text = new TextDecoder().decode(this.body);
    // JSON first, since curl labels any data as a form.
    const value = jsonOrText(text);
    if (value !== text || !/^application\/x-www-form-urlencoded/i.test(this.header('content-type'))) return value;
    const fields = Object.fromEntries(new URLSearchParams(text));
    return fields.payload === undefined ? fields : jsonOrText(fields.payload);
  }
}

/** Undefined if the body is over `limit`, in which case the rest stays unread. */
export async function readCall({ req, res }: Context, limit: number): Promise<Call | undefined> {
  const memory = new BodyMemory('webhooks');
  finished(res, () => memory.release());
  const body = await memory.read(req, limit);
  if (body === 'no memory') throw new ApiError('unavailable', NO_MEMORY);
  if (body === 'cut off') throw new ApiError('invalid-request', 'the body ended early');
  return body === 'too large' ? undefined : new Call(req.headers, body);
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
