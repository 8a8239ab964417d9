// OpenEnv's JSON-RPC, which comes to /mcp or in a frame. It has no `initialize`.
import type { Logger } from 'pino';
import { asRefusal } from '../../api/errors.ts';
import { isObject } from '../../lib/issues.ts';
import {
  INTERNAL_ERROR,
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  type RpcAnswer,
  type RpcParams,
  rpcError,
} from '../../lib/json-rpc.ts';
import { errorCodeOf, type OfferedTool } from './protocol.ts';
import type { Session } from './session.ts';

export type RpcMethods = Record<string, (params: RpcParams) => Promise<RpcAnswer>>;

export const toolList = (tools: OfferedTool[]): RpcAnswer => ({
  result: { tools: tools.map(({ input_schema, ...tool }) => ({ ...tool, inputSchema: input_schema })) },
});

export async function callInSession(session: Session, params: RpcParams): Promise<RpcAnswer> {
  const { result: data, error } = await session.callTool(params.name, params.arguments);
  if (error) return rpcError(INTERNAL_ERROR, error.message, { error_type: error.error_type });
  const text = typeof data === 'string' ? data : JSON.stringify(data);
  return { result: { content: Array.isArray(data) ? data : [{ type: 'text', text }], data } };
}

export async function answerRpc(message: unknown, methods: RpcMethods, log: Logger): Promise<object> {
  const { id = null, method, params } = isObject(message) ? message : ({} as RpcParams);
  async function answer(): Promise<RpcAnswer> {
    if (typeof method !== 'string') return rpcError(INVALID_REQUEST, 'a request must have a method');
    const run = Object.hasOwn(methods, method) && methods[method];
    if (!run) return rpcError(METHOD_NOT_FOUND, `the methods are ${Object.keys(methods).join(', ')}`);
    return run(isObject(params) ? params : {});
  }
  const outcome = await answer().catch((error) => {
    const refusal = asRefusal(error, log);
    return rpcError(INTERNAL_ERROR, refusal.message, { code: errorCodeOf(refusal) });
  });
  return { jsonrpc: '2.0', id, ...outcome };
}
