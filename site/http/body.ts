import type { Context } from 'koa';
import { koaBody } from 'koa-body';
import type { Encoding } from '../api/binding.ts';
import { InvalidParams, messageOf, SiteError } from '../errors.ts';
import { parseJson, walk } from '../json.ts';
import { charsetOf, type Decode, decoderFor, type Fields, parseForm } from './charset.ts';
import { readFields } from './multipart.ts';

export interface Body {
  value: unknown;
  encoding: Encoding;
}

const MIB = 1024 * 1024;
const UTF8_BOM = /^\xEF\xBB\xBF/;
const JSON_OPENING = /^(?:\xEF\xBB\xBF)?\s*[[{]/;

/** Gives a body as Latin-1, which has one character for each byte, or the text fields of a multipart form. */
function createReader(limit: number, multipart: boolean): (ctx: Context) => Promise<string | Fields> {
  const parse = koaBody({
    json: false,
    urlencoded: false,
    encoding: 'latin1',
    textLimit: limit,
    parsedMethods: ['POST', 'PUT', 'PATCH', 'DELETE'] as never,
  });
  return async (ctx) => {
    const { headers } = ctx.req;
    const sentType = headers['content-type'];
    try {
      if (multipart && ctx.is('multipart')) return await readFields(ctx.req, limit, charsetOf(sentType));
      // The contract reads JSON whatever its label, and koa-body goes by the label.
      headers['content-type'] = 'text/plain';
      await parse(ctx, async () => {});
      return (ctx.request.body as string | undefined) ?? '';
    } catch (error) {
      const { status } = error as { status?: number };
      if (status !== 413) throw new InvalidParams(`the body could not be read: ${messageOf(error)}`);
      throw new SiteError(`the body is larger than ${limit / MIB} MiB`, { status: 413, code: 'too_large' });
    } finally {
      headers['content-type'] = sentType;
    }
  };
}

const readBytesOrFields = createReader(8 * MIB, true);
const readLoadBytes = createReader(256 * MIB, false);

const bodyDecoder = (ctx: Context): Decode => decoderFor(charsetOf(ctx.get('content-type')), 'the body');
const textOf = (bytes: string, ctx: Context): string => bodyDecoder(ctx)(bytes).replace(/^\uFEFF/, '');

export const readLoad = async (ctx: Context): Promise<string> => textOf((await readLoadBytes(ctx)) as string, ctx);

/** A JSON or form body, in its declared charset. An empty one counts as a form with no fields. */
export async function readBody(ctx: Context): Promise<Body> {
  const content = await readBytesOrFields(ctx);
  if (typeof content !== 'string') return { value: content, encoding: 'text' };
  // `curl -d '{…}'` labels JSON as a form.
  if (content === '' || (ctx.is('urlencoded') && !JSON_OPENING.test(content))) {
    return { value: parseForm(content.replace(UTF8_BOM, ''), bodyDecoder(ctx)), encoding: 'text' };
  }
  try {
    const value = parseJson(textOf(content, ctx), 'the body');
    walk(value);
    return { value, encoding: 'json' };
  } catch (error) {
    throw new InvalidParams(messageOf(error));
  }
}
