import { parse as parseForm } from 'node:querystring';
import type { Context } from 'koa';
import { koaBody } from 'koa-body';
import type { Encoding } from '../api/binding.ts';
import { InvalidParams, messageOf, SiteError } from '../errors.ts';
import { parseJson, walk } from '../json.ts';
import { readFields } from './multipart.ts';

export interface Body {
  value: unknown;
  encoding: Encoding;
}

type Reader<T> = (ctx: Context) => Promise<T>;

const MIB = 1024 * 1024;

/** Gives a body's text, or the text fields of a multipart form. */
function createReader(limit: number, multipart: boolean): Reader<unknown> {
  const parse = koaBody({
    json: false,
    urlencoded: false,
    textLimit: limit,
    parsedMethods: ['POST', 'PUT', 'PATCH', 'DELETE'] as never,
  });
  return async (ctx) => {
    const { headers } = ctx.req;
    const sentType = headers['content-type'];
    try {
      if (multipart && ctx.is('multipart')) return await readFields(ctx.req, limit);
      // The contract reads JSON whatever its label, and koa-body goes by the label.
      headers['content-type'] = 'text/plain';
      await parse(ctx, async () => {});
      return ctx.request.body ?? '';
    } catch (error) {
      const { status } = error as { status?: number };
      if (status !== 413) throw new InvalidParams(`the body could not be read: ${messageOf(error)}`);
      throw new SiteError(`the body is larger than ${limit / MIB} MiB`, { status: 413, code: 'too_large' });
    } finally {
      headers['content-type'] = sentType;
    }
  };
}

const readTextOrFields = createReader(8 * MIB, true);

export const readLoad = createReader(256 * MIB, false) as Reader<string>;

/** A JSON or form body. An empty one counts as a form with no fields. */
export async function readBody(ctx: Context): Promise<Body> {
  const content = await readTextOrFields(ctx);
  if (typeof content !== 'string') return { value: content, encoding: 'text' };
  // `curl -d '{…}'` labels JSON as a form.
  if (content === '' || (ctx.is('urlencoded') && !/^\s*[[{]/.test(content))) {
    return { value: parseForm(content, '&', '=', { maxKeys: 0 }), encoding: 'text' };
  }
  try {
    const value = parseJson(content, 'the body');
    walk(value);
    return { value, encoding: 'json' };
  } catch (error) {
    throw new InvalidParams(messageOf(error));
  }
}
