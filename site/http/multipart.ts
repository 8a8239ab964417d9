import type { IncomingMessage } from 'node:http';
import busboy from 'busboy';

type Fields = Record<string, string | string[]>;

const MAX_FIELDS = 1000;

/** A form's text fields; files stream past unread. Past `limit` bytes of text, the error's status is 413. */
export function readFields(request: IncomingMessage, limit: number): Promise<Fields> {
  return new Promise((resolve, reject) => {
    const fields: Fields = Object.create(null);
    const limits = { fieldSize: limit + 1, fields: MAX_FIELDS };
    const parser = busboy({ headers: request.headers, defParamCharset: 'utf8', limits });
    const fail = (error: unknown): void => {
      request.unpipe(parser).resume();
      reject(error);
    };
    let bytes = 0;
    parser.on('field', (name = '', value: string | undefined, { valueTruncated }) => {
      if (value === undefined) return fail(new Error(`the field '${name}' is in an unknown charset`));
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
