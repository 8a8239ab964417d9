import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream/promises';
import { LRUCache } from 'lru-cache';
import type { BodyMemory, Unread } from '../../../lib/memory.ts';
import { isRewritable } from '../../../triggers/rewrites/body.ts';
import { MAX_REWRITTEN_BYTES } from '../../../triggers/rewrites/limits.ts';
import type { Change, Rewritten } from '../../../triggers/rewrites/texts.ts';
import { HUNG_UP, INTERCEPTED, NO_ANSWER, type Obstacle, Rewriting } from '../../barrier/rewrites.ts';
import type { GatewayContext } from '../../context.ts';
import { charsetOf, mediaType, recordedAs, unpack } from '../bodies.ts';
import { trace } from '../trace.ts';
import type { Stage, Visit } from '../visit.ts';

const READ_WAIT_SECONDS = 10;

const UNREAD: Record<Unread, Obstacle> = {
  'too large': { why: `it is over ${MAX_REWRITTEN_BYTES} bytes, or was still arriving after ${READ_WAIT_SECONDS} s` },
  'no memory': { why: 'the gateway held too many large bodies at once', cause: 'infrastructure' },
  'cut off': { why: 'the site broke it off', cause: 'infrastructure' },
};

/** They describe the site's own bytes, or would let a cache keep ours. */
const OUTDATED = Object.fromEntries(
  'content-encoding etag last-modified expires age accept-ranges content-md5 digest content-digest repr-digest'
    .split(' ')
    .map((name) => [name, undefined]),
);

/** Rollouts of one task mostly get the same pages. By a hash of the page and of its changes. */
const recent = new LRUCache<string, Rewritten<Uint8Array>>({
  maxSize: 32 * 1024 * 1024,
  sizeCalculation: ({ answer }) => answer.buffer.byteLength + 1024,
});

async function plainBody(visit: Visit, answer: IncomingMessage, memory: BodyMemory): Promise<Buffer | Obstacle> {
  if (/^(101|20[456]|30[1-478])$/.test(String(answer.statusCode)))
    return { why: `an answer of ${answer.statusCode} has no whole content to show` };
  if (!isRewritable(mediaType(answer))) return { why: 'it is a stream, or not text' };
  if (!Buffer.isBuffer(visit.answerBody) && visit.answerBody !== 'cut off')
    visit.answerBody = await memory.read(answer, MAX_REWRITTEN_BYTES, READ_WAIT_SECONDS * 1000);
  if (!Buffer.isBuffer(visit.answerBody)) return UNREAD[visit.answerBody];
  const plain = await unpack(answer, visit.answerBody, MAX_REWRITTEN_BYTES, 'it', memory);
  if (Buffer.isBuffer(plain)) return plain;
  if (plain.kind === 'body_too_large') return UNREAD['too large'];
  return plain.cause ? UNREAD['no memory'] : { why: 'it could not be decompressed' };
}

async function rewritten(
  { threads }: GatewayContext,
  visit: Visit,
  memory: BodyMemory,
  changes: Change[],
): Promise<Rewritten<Uint8Array> | Obstacle> {
  const { env, answer, response, intercept } = visit;
  if (visit.failure) return response.destroyed ? HUNG_UP : NO_ANSWER;
  if (!answer || intercept?.drop) return INTERCEPTED;
  const bytes = response.destroyed ? HUNG_UP : await plainBody(visit, answer, memory);
  if (!Buffer.isBuffer(bytes)) return response.destroyed ? HUNG_UP : bytes;
  const asked = { type: mediaType(answer), charset: charsetOf(answer), changes };
  const key = createHash('sha256').update(JSON.stringify(asked)).update(bytes).digest('base64');
  const outcome = recent.get(key) ?? (await threads.run(env.ref, 'rewriteBody', { bytes, ...asked }, bytes.length));
  if (!outcome.faults.some(Boolean)) recent.set(key, outcome);
  return response.destroyed ? HUNG_UP : outcome;
}

async function rewriteAnswer(gateway: GatewayContext, visit: Visit, next: () => Promise<unknown>): Promise<void> {
  const { env, call, answer, response, recording, watched } = visit;
  const { watch, memory } = watched as NonNullable<typeof watched>;
  const rewriting = new Rewriting(gateway, env, call, watch.rewrites);
  const bytes = await rewriting.apply((changes) => rewritten(gateway, visit, memory, changes));
  if (bytes && answer) {
    visit.answerBody = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    visit.ownHeaders = { ...OUTDATED, 'content-length': String(bytes.length), 'cache-control': 'no-store' };
    if (recording) recording.response = recordedAs(mediaType(answer), visit.answerBody);
  } else if (!/no-store|no-cache/.test(answer?.headers['cache-control'] ?? '')) {
    // A later request may be the one that is rewritten, so the caller must make it.
    visit.ownHeaders = { 'cache-control': 'no-cache' };
  }
  await Promise.all([trace(gateway, visit, rewriting.applied), rewriting.log()]);
  await Promise.all([rewriting.confirm(() => finished(response)), next()]);
}

/** Changes the answer as the triggers that fired on it say. Any other answer streams on as it is. */
export const rewrite =
  (gateway: GatewayContext): Stage =>
  ({ state: { visit } }, next) =>
    visit.mayRewrite ? rewriteAnswer(gateway, visit, next) : next();
