import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { exchange } from '../../site/http-client.ts';
import { createSite } from '../../site/index.ts';
import { unusedPort } from '../support/ports.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const EXT = '/agentenv/ext/website';
export const ROLE_KEY = 'role-key';
export const as = (role) => ({ 'agentenv-role': role, 'agentenv-role-key': ROLE_KEY });
export const inRollout = (id) => ({ 'agentenv-rollout': id, 'agentenv-role-key': ROLE_KEY });
export const inEnv = (key) => ({ 'agentenv-env': key, 'agentenv-role-key': ROLE_KEY });
export const WORLD = { 'agentenv-actor': 'world', 'agentenv-role-key': ROLE_KEY };
export const isWallTime = (text) => Math.abs(Date.parse(text) - Date.now()) < 60_000;

const cleanups = [];

/** For `afterEach`: stops and removes whatever the helpers here have made. */
export async function cleanUp() {
  while (cleanups.length > 0) await cleanups.pop()();
}

export function folderWith(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'stagecue-site-'));
  cleanups.push(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries<string>(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export const seedFile = (seed) => join(folderWith({ 'seed.json': JSON.stringify(seed) }), 'seed.json');

export function clientOf(url) {
  async function send(method, path, content?, headers = {}) {
    const body = typeof content === 'string' ? content : JSON.stringify(content);
    const length = body ? { 'content-length': String(Buffer.byteLength(body)) } : {};
    const limits = { timeoutMs: 20_000, maxBytes: 2 ** 28 };
    const answer = await exchange(new URL(url + path), { method, headers: { ...length, ...headers }, body, ...limits });
    const isJson = answer.text && answer.headers['content-type']?.includes('json');
    return { ...answer, json: isJson ? JSON.parse(answer.text) : undefined };
  }
  /** Sends the target and the body's bytes as they are, which a URL would not. */
  async function raw(method, path, body?, headers = {}) {
    const [response] = await once(request(url, { method, path, headers }).end(body), 'response');
    const text = Buffer.concat(await response.toArray()).toString();
    const isJson = text && response.headers['content-type']?.includes('json');
    return {
      status: response.statusCode,
      headers: response.headers,
      text,
      json: isJson ? JSON.parse(text) : undefined,
    };
  }
  const get = (path, headers?) => send('GET', path, undefined, headers);
  const post = (path, body?, headers?) => send('POST', path, body, headers);
  const rpc = async (method, params?, headers?) =>
    (await post('/agentenv', { jsonrpc: '2.0', id: 1, method, params }, headers)).json;
  return {
    url,
    send,
    raw,
    get,
    post,
    rpc,
    add: (...all) => rpc('data/add', { parts: all.map((data) => ({ kind: 'data', data })) }),
    exported: async (headers?) => (await rpc('data/get', {}, headers)).result.parts[0].data,
    state: async (headers?, query = '') => (await get(`${EXT}/state${query}`, headers)).json,
    callTool: (name, _meta = {}, headers = {}) =>
      post(
        '/mcp',
        { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, _meta } },
        { 'content-type': 'application/json', accept: 'application/json, text/event-stream', ...headers },
      ),
    sync: (clockUrl, headers?) => post('/agentenv/ext/sync_time', { env_get_time_url: clockUrl }, headers),
  };
}

export async function startSite(options, declare: (api: any) => void = () => {}, deployment = {}) {
  const site = createSite({ name: 'shop', ...options });
  declare(site.api);
  const running = await site.listen({ port: await unusedPort(), roleKey: ROLE_KEY, ...deployment });
  let closing;
  const close = () => {
    closing ??= running.close();
    return closing;
  };
  cleanups.push(close);
  return { ...clientOf(running.url), close };
}

/** Starts a site as its own process, which must print its URL first. */
export async function spawnSite(args, env = {}, program = process.execPath) {
  const child = spawn(program, args, {
    cwd: ROOT,
    env: { ...process.env, PORT: '0', WEBSITE_ROLE_KEY: ROLE_KEY, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const exited = once(child, 'exit');
  const kill = () => child.kill('SIGKILL') && exited;
  cleanups.push(kill);
  for await (const line of createInterface(child.stdout)) return { ...clientOf(/http\S+/.exec(line)[0]), kill };
  throw new Error(`${args.join(' ')} stopped before it listened`);
}

export const spawnExample = (name, env?) => spawnSite([`dist/examples/${name}/site.js`], env);

export async function serve(handler) {
  const server = createServer(handler).listen(await unusedPort(), '127.0.0.1');
  await once(server, 'listening');
  cleanups.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as any).port}`;
}

/** A gateway's clock route. Set `time`, `rate` or `status` to change what it says. */
export async function startClock(time, rate?) {
  const clock = { time, rate, status: 200, url: '' };
  clock.url = await serve((_, response) => {
    const virtual_time = typeof clock.time === 'function' ? clock.time() : clock.time;
    response.writeHead(clock.status).end(JSON.stringify({ virtual_time, virtual_seconds_per_real_second: clock.rate }));
  });
  return clock;
}

const unframed = (headers = {}): any =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !/^(content-length|transfer-encoding)$/.test(name)));

/** A proxy in front of a site. `relay` gets each request and a function that forwards one. */
export const proxyTo = (site, relay) =>
  serve(async (incoming, response) => {
    const body = Buffer.concat(await incoming.toArray()).toString();
    const request = { method: incoming.method, path: incoming.url, headers: unframed(incoming.headers), body };
    const forward = (sent = request) => site.send(sent.method, sent.path, sent.body, sent.headers);
    const answer = await relay(request, forward).catch((error) => ({ status: 502, text: error.message }));
    response
      .writeHead(answer.status, unframed(answer.headers))
      .end(answer.json ? JSON.stringify(answer.json) : answer.text);
  });

/** The site's address under a prefix, as a gateway serves it. */
export async function underPrefix(site, prefix, headers: object = { 'x-forwarded-prefix': prefix }) {
  const origin = await proxyTo(site, async (request, forward) =>
    request.path.startsWith(`${prefix}/`)
      ? forward({ ...request, path: request.path.slice(prefix.length), headers: { ...request.headers, ...headers } })
      : { status: 404 },
  );
  return origin + prefix;
}
