// Posts bodies of any size without holding them.
import { type OutgoingHttpHeaders, request } from 'node:http';
import { Readable } from 'node:stream';

export const MIB = 2 ** 20;
const BLOCK = Buffer.alloc(MIB / 16, 'x');

export interface Body {
  bytes: number;
  before?: string;
  after?: string;
  isChunked?: boolean;
}

function* chunksOf({ bytes, before = '', after = '' }: Body): Generator<string | Buffer> {
  yield before;
  for (let left = bytes - before.length - after.length; left > 0; left -= BLOCK.length) yield BLOCK.subarray(0, left);
  yield after;
}

/** Gives the status, or `reset` if the gateway closed the connection while the body was still being written. */
export function post(url: string, body: Body | Buffer, headers: OutgoingHttpHeaders = {}): Promise<number | 'reset'> {
  const length = Buffer.isBuffer(body) ? body.length : body.isChunked ? undefined : body.bytes;
  return new Promise((resolve) => {
    const all = { 'content-type': 'application/json', ...(length && { 'content-length': length }), ...headers };
    const sent = request(url, { method: 'POST', headers: all, agent: false });
    sent.on('error', () => resolve('reset'));
    sent.on('response', (answer) => answer.resume().once('close', () => resolve(answer.statusCode as number)));
    Readable.from(Buffer.isBuffer(body) ? [body] : chunksOf(body)).pipe(sent);
  });
}
