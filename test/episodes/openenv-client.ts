// A trainer's side of OpenEnv.
import { on, once } from 'node:events';
import { WebSocket } from 'ws';
import { send } from '../support/stack.ts';

export async function connect(url, query = '') {
  const socket = new WebSocket(`${url}/ws${query}`);
  const frames = on(socket, 'message');
  const closed = new Promise((resolve) => socket.once('close', resolve));
  await once(socket, 'open');
  const next = async () => JSON.parse((await frames.next()).value[0]).data;
  const ask = (type, data?) => {
    socket.send(JSON.stringify({ type, data }));
    return next();
  };
  const call = (tool_name, args = {}) => ask('step', { type: 'call_tool', tool_name, arguments: args });
  return {
    socket,
    closed,
    next,
    ask,
    call,
    start: async (data = {}) => (await ask('reset', data)).metadata.episode_id,
    tools: async () => (await ask('step', { type: 'list_tools' })).observation.tools,
    visit: async (site, path, more = {}) => (await call('http_request', { site, path, ...more })).observation,
    end: () => call('end_turn', { response: 'done' }),
  };
}

export const rpc = async (url, method, params = {}) =>
  (await send(`${url}/mcp`, { body: { id: 1, method, params } })).body;
