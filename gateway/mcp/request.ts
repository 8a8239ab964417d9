import type { IncomingMessage } from 'node:http';
import type { Env } from '../../api/env.ts';
import { tooLarge } from '../../api/errors.ts';
import { Refusal } from '../../lib/issues.ts';
import { type BodyMemory, NO_MEMORY } from '../../lib/memory.ts';
import { readValue } from '../../triggers/paths.ts';
import { reportUnserved } from '../barrier/unserved.ts';
import type { GatewayContext } from '../context.ts';
import { MAX_ARGS_BYTES } from '../proxy/bodies.ts';
import { Reported } from '../refusals.ts';

/** A call is parsed, logged and sent on by the thread that serves every env, at a cost for each value. */
export const MAX_CALL_VALUES = 20_000;

const [QUOTE, BACKSLASH, COMMA, LIST, OBJECT] = Buffer.from('"\\,[{');

function hasTooManyValues(json: Buffer): boolean {
  if (json.length <= MAX_CALL_VALUES) return false;
  let values = 0;
  let isInString = false;
  for (let at = 0; at < json.length && values <= MAX_CALL_VALUES; at++) {
    const byte = json[at];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === COMMA || byte === LIST || byte === OBJECT) values++;
  }
  return values > MAX_CALL_VALUES;
}

export const INVALID_JSON = 'Invalid JSON body';
const invalidJson = (cause: string): Refusal => new Refusal(`${INVALID_JSON}: ${cause}`);

/** The body of /mcp or /step. Triggers read its arguments, and must see each number as it was written. */
export async function readToolCall(
  gateway: GatewayContext,
  env: Env,
  request: IncomingMessage,
  memory: BodyMemory,
): Promise<unknown> {
  request.headers['content-type'] = 'application/json';
  const body = await memory.read(request, MAX_ARGS_BYTES);
  if (!Buffer.isBuffer(body)) request.resume();
  if (body === 'no memory') {
    await reportUnserved(gateway, env, NO_MEMORY, memory.isOwnersFault ? 'agent' : undefined);
    throw new Reported(NO_MEMORY, { status: 503 });
  }
  if (!Buffer.isBuffer(body)) throw body === 'too large' ? tooLarge(MAX_ARGS_BYTES) : invalidJson('it ended early');
  if (hasTooManyValues(body))
    throw new Refusal(`the body holds over ${MAX_CALL_VALUES} values; send bulk data as one string`, { status: 413 });
  const text = new TextDecoder().decode(body) || '{}';
  const value = readValue(text);
  try {
    // What is not JSON comes back as text, and only the parser can say what is wrong with it.
    return value === text ? JSON.parse(text) : value;
  } catch (error) {
    throw invalidJson((error as Error).message);
  }
}
