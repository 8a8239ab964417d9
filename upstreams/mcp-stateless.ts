// Revision 2026-07-28 has no sessions: each request says who asks, and a server asks back by having the request repeated.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  LOG_LEVEL_META_KEY,
  PROTOCOL_VERSION_META_KEY,
  SERVER_INFO_META_KEY,
} from '@modelcontextprotocol/client';
import { causeOf } from '../lib/cause.ts';
import { CallCancelled, CallTimeout } from '../lib/delivery.ts';
import { isObject } from '../lib/issues.ts';
import { INVALID_REQUEST, type RpcAnswer, type RpcCall, type RpcParams, rpcError } from '../lib/json-rpc.ts';
import type { Capabilities } from '../store/envs/remembered.ts';
import { isBadCall } from './mcp-transport.ts';

export const STATELESS_REVISION = '2026-07-28';

export const OUR_NAME = { name: 'stagecue', version: '1' };

/** For a server that has the request repeated without asking anything. */
const REPEAT_PAUSE_MS = 250;

export const envelope = (capabilities: Capabilities, logLevel?: string): Record<string, unknown> => ({
  [PROTOCOL_VERSION_META_KEY]: STATELESS_REVISION,
  [CLIENT_INFO_META_KEY]: OUR_NAME,
  [CLIENT_CAPABILITIES_META_KEY]: capabilities,
  [LOG_LEVEL_META_KEY]: logLevel,
});

function headerValue(text: string): string {
  const isPlain = /^[!-~]([ -~]*[!-~])?$/.test(text) && !text.startsWith('=?base64?');
  return isPlain ? text : `=?base64?${Buffer.from(text).toString('base64')}?=`;
}

/** The headers in which a tool's schema wants some of its arguments repeated. */
export function argumentHeaders(schema: unknown, value: unknown): Record<string, string> {
  if (!isObject(schema) || value === undefined || value === null) return {};
  const { 'x-mcp-header': name, properties } = schema;
  if (typeof name === 'string') return { [`mcp-param-${name}`]: headerValue(String(value)) };
  if (!isObject(properties) || !isObject(value)) return {};
  return Object.assign({}, ...Object.entries(properties).map(([key, each]) => argumentHeaders(each, value[key])));
}

/** Without what belongs to this revision. Cache hints go too, since the world changes things that the server cannot foresee. */
function plainResult({ resultType, ttlMs, cacheScope, _meta, ...result }: RpcParams): RpcParams {
  const { [SERVER_INFO_META_KEY]: _, ...meta } = _meta ?? {};
  return Object.keys(meta).length > 0 ? { ...result, _meta: meta } : result;
}

/** Repeats a request with the answers to the server's questions, until it has its own answer. */
export async function requestInRounds(
  send: (answers: RpcParams) => Promise<RpcAnswer>,
  ask: (question: RpcCall) => Promise<RpcAnswer>,
): Promise<RpcAnswer> {
  let answer = await send({});
  while (answer.result?.resultType === 'input_required') {
    const { inputRequests, requestState } = answer.result;
    const questions = Object.entries((inputRequests ?? {}) as Record<string, RpcCall>);
    if (questions.length === 0) await sleep(REPEAT_PAUSE_MS);
    const answers = await Promise.all(questions.map(([, question]) => ask(question)));
    const error = answers.find((each) => each.error)?.error;
    if (error) return rpcError(INVALID_REQUEST, `the server asked for input, and got none: ${error.message}`);
    const inputResponses = Object.fromEntries(questions.map(([key], at) => [key, answers[at]?.result]));
    answer = await send({ inputResponses, requestState }).catch((failure) => {
      // An earlier round did arrive, so this is never a call that was not sent.
      const isPlain = failure instanceof CallTimeout || failure instanceof CallCancelled || isBadCall(failure);
      throw isPlain ? failure : new Error(causeOf(failure));
    });
  }
  return answer.result ? { result: plainResult(answer.result) } : answer;
}
