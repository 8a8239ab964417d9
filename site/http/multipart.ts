import type { IncomingMessage } from 'node:http';
import busboy from 'busboy';
import type { Fields } from './charset.ts';

const MAX_FIELDS = 1000;

/** A form's text fields; files stream past unread. Past `limit` bytes of text, the error's status is 413. */
export function readFields(request: IncomingMessage, limit: number, charset: string): Promise<Fields> {
  return new Promise((resolve, reject) => {
    const fields: Fields = Object.create(null);
    const limits = { fieldSize: limit + 1, fields: MAX_FIELDS };
    const parser = busboy({ headers: request.headers, defCharset: charset, defParamCharset: charset, limits });
    const fail = (error: unknown): void => {
      request.unpipe(parser).resume();
      reject(error);
    };
    let bytes = 0;
    parser.on('field', (name = '', value: string | undefined, { valueTruncated }) => {
      if (value === undefined) return fail(new Error(`the field '${name}' is in an unknown charset`));
      // The parser gives no bytes, and this character is all that is left of those it could not read.
      if (`${name}${value}`.includes('\uFFFD'))
        return fail(new Error(`the field '${name}' is not valid in its charset`));
      bytes += Buffer.byteLength(value);
      const earlier = fields[name];
      if (valueTruncated || bytes > limit) fail(Object.assign(new Error('too large'), { status: 413 }));
      else fields[name] = earlier === undefined ? value : [earlier, value].flat();
    });
    parser
      .on('file', (_, file) => file.on('error', fail).resume())
      .on('fieldsLimit', () => fail(new Error(`the form has more than ${MAX_FIELDS} fields`)))
      .on('error', fail)
      .on('close', () => resolve({ ...fields }));
    request.on('error', fail).pipe(parser);
  });
}
