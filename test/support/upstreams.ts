// Stand-ins for users' own sites, MCP servers and executors. Each keeps what it received.

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer, json } from 'node:stream/consumers';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { atExit } from './hooks.ts';
import { unusedPort } from './ports.ts';

export async function serve(listener, port = 0) {
  const server = createServer(listener);
  await once(server.listen(port || (await unusedPort()), '127.0.0.1'), 'listening');
  const stop = async () => {
    server.closeAllConnections();
    await new Promise((resolve) => server.close(resolve));
  };
  atExit(stop);
  const address: any = server.address();
  return { server, stop, port: address.port, url: `http://127.0.0.1:${address.port}` };
}

export const sendJson = (res, body, status = 200) => {
  const text = JSON.stringify(body);
  res.writeHead(status, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) }).end(text);
};

/** A promise that a test resolves when it chooses. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** `routes` maps "GET /path" to a handler, whose return value is sent as JSON. Other paths answer `{ok: true}`. */
export async function startSite(routes = {}, port = 0) {
  const requests = [];
  const site = await serve(async (req, res) => {
    const { pathname, searchParams } = new URL(`http://site${req.url}`);
    const route = routes[`${req.method} ${pathname}`];
    if (!route && pathname === '/.well-known/agent-env.json') return sendJson(res, {}, 404);
    const bytes = await buffer(req).catch(() => Buffer.alloc(0));
    const { method, url, headers } = req;
    const request = {
      method,
      url,
      headers,
      path: pathname,
      query: Object.fromEntries(searchParams),
      bytes,
      text: bytes.toString(),
    };
    if (!pathname.startsWith('/.well-known')) requests.push(request);
    const answer = route ? await route(request, res) : { ok: true };
    if (answer !== undefined && answer !== res) sendJson(res, answer, res.statusCode);
  }, port);
  return { ...site, requests, at: (path) => requests.filter((request) => request.path === path) };
}

/** `tools` maps a name to a function, or to `{run, ...description}`. It returns the text, or `{wholeResult}`; a throw is an error. */
export async function startMcpServer(tools, port = 0) {
  const calls = [];
  const sessions = new Map();
  const ended = [];
  async function open() {
    const server = new Server({ name: 'upstream', version: '1' }, { capabilities: { tools: {} } });
    server.setRequestHandler(ListToolsRequestSchema, () => ({
      tools: Object.entries(tools).map(([name, { run: _, ...rest }]: any) => ({
        name,
        inputSchema: { type: 'object' },
        ...rest,
      })),
    }));
    server.setRequestHandler(
      CallToolRequestSchema,
      async ({ params: { name, arguments: args, _meta: meta } }, extra) => {
        calls.push({ name, args, meta, session: extra.sessionId });
        try {
          const value = (await (tools[name].run ?? tools[name])(args, meta)) ?? 'done';
          if (value.wholeResult) return value.wholeResult;
          return { content: [{ type: 'text', text: typeof value === 'string' ? value : JSON.stringify(value) }] };
        } catch (error) {
          if (error.code) throw error;
          return { isError: true, content: [{ type: 'text', text: error.message }] };
        }
      },
    );
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessionclosed: (id) => void ended.push(id),
      onsessioninitialized: (id) => void sessions.set(id, transport),
    });
    await server.connect(transport);
    return transport;
  }
  const upstream = await serve(async (req, res) => {
    const id = req.headers['mcp-session-id'];
    if (req.url !== '/mcp' || (id && !sessions.has(id))) return sendJson(res, {}, 404);
    await (sessions.get(id) ?? (await open())).handleRequest(req, res);
  }, port);
  return {
    ...upstream,
    url: `${upstream.url}/mcp`,
    calls,
    ended,
    forgetSessions: () => sessions.clear(),
    argsOf: (name) => calls.filter((call) => call.name === name).map(({ args }) => args),
  };
}

/** An A2A 0.3 agent. `act` gets each message's text, and gives the state that its task ends in. */
export async function startExecutor(act: any = () => {}) {
  const messages = [];
  const cancelled = [];
  const states = new Map();
  const upstream = await serve(async (req, res) => {
    const { id, method, params }: any = await json(req);
    let taskId = params.id;
    if (method === 'tasks/cancel') cancelled.push(taskId);
    if (method === 'message/send') {
      taskId = `task-${messages.push({ ...params.message, path: req.url })}`;
      states.set(taskId, 'working');
      Promise.resolve(act(params.message.parts[0].text, params.message)).then((state) =>
        states.set(taskId, typeof state === 'string' ? state : 'completed'),
      );
    }
    sendJson(res, {
      jsonrpc: '2.0',
      id,
      result: { kind: 'task', id: taskId, contextId: 'context', status: { state: states.get(taskId) } },
    });
  });
  return { ...upstream, messages, cancelled };
}
