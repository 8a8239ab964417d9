import { randomUUID } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { createServer } from '@modelcontextprotocol/server-everything/dist/server/index.js';
import { atExit } from '../support/hooks.ts';
import { runGateway, sharedStack } from '../support/stack.ts';
import { sendJson, serve } from '../support/upstreams.ts';
import { createDesk } from './desk.ts';

export const NEW = '2026-07-28';

/** Serves a server for each session, and keeps the HTTP requests that it got. */
export async function startSessions(create) {
  const [sessions, requests] = [new Map(), []];
  const upstream = await serve(async (req, res) => {
    const id = req.headers['mcp-session-id'];
    if (!req.url.startsWith('/mcp') || (id && !sessions.has(id))) return sendJson(res, {}, 404);
    const body = req.method === 'POST' ? JSON.parse((await buffer(req)).toString()) : undefined;
    requests.push({ method: req.method, url: req.url, headers: req.headers, body });
    const onsessioninitialized = (opened) => void sessions.set(opened, transport);
    const transport =
      sessions.get(id) ?? new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
    if (!id) await create().connect(transport);
    await transport.handleRequest(req, res, body);
  });
  return { ...upstream, url: `${upstream.url}/mcp`, requests };
}

export const startEverything = () =>
  startSessions(() => {
    const { server, cleanup } = createServer();
    atExit(() => cleanup(server.server.transport?.sessionId));
    return server;
  });

/** With `legacy: 'reject'` it speaks only the new revision. */
export async function startStatelessDesk(legacy) {
  const state = {};
  const handler = createMcpHandler(() => createDesk(state, handler.notify), { legacy });
  const upstream = await serve(async (req, res) => {
    const leaving = new AbortController();
    res.once('close', () => leaving.abort());
    const body = req.method === 'POST' ? await buffer(req) : undefined;
    const init: any = { method: req.method, headers: req.headers, body, signal: leaving.signal };
    const answer = await handler.fetch(new Request('http://desk/mcp', init));
    res.writeHead(answer.status, Object.fromEntries(answer.headers));
    for await (const chunk of answer.body ?? []) res.write(chunk);
    res.end();
  });
  return { ...upstream, url: `${upstream.url}/mcp` };
}

let second;

/** A `fetch` that sends each request to another gateway than the one before. */
export async function alternating() {
  const { addresses, gateway } = await sharedStack();
  second ??= runGateway(addresses);
  const [urls, sent] = [[gateway.url, (await second).url], []];
  return (url, init) => fetch(String(url).replace(gateway.url, urls[sent.push(url) % 2]), init);
}

const clients = [];

export const closeClients = () => Promise.all(clients.splice(0).map((client) => client.close()));

/** A client of the SDK's version 2. `answers` has a function for each method that a server may ask it. */
export async function connect(url, { revision, answers = {}, fetch }: any = {}) {
  const capabilities = Object.fromEntries(Object.keys(answers).map((method) => [method.split('/')[0], {}]));
  const versionNegotiation: any = { mode: revision === NEW ? { pin: NEW } : 'legacy' };
  const client: any = new Client({ name: 'agent', version: '1' }, { capabilities, versionNegotiation });
  for (const [method, answer] of Object.entries(answers)) client.setRequestHandler(method, answer);
  const heard = [];
  client.fallbackNotificationHandler = async (notification) => void heard.push(notification);
  client.heard = (kind) => heard.filter(({ method }) => method === `notifications/${kind}`).map(({ params }) => params);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { fetch }));
  clients.push(client);
  return client;
}

export const ANSWERS = {
  'elicitation/create': () => ({ action: 'accept', content: { name: 'Ada' } }),
  // Too large for a NOTIFY.
  'sampling/createMessage': () => ({
    model: 'm',
    role: 'assistant',
    content: { type: 'text', text: 'x'.repeat(9000) },
  }),
};

export const textOf = async (client, name, args = {}, options?) =>
  (await client.callTool({ name, arguments: args }, options)).content[0].text;

export const namesAt = async (client) => (await client.listTools()).tools.map(({ name }) => name);
