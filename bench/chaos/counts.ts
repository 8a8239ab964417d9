// The limits on counts, and on what upstreams answer.
import assert from 'node:assert/strict';
import { newEnv } from '../../test/support/stack.ts';
import { gate, sendJson, serve, startMcpServer } from '../../test/support/upstreams.ts';
import { residentMib } from '../soak/probe.ts';
import { seededWith } from '../speed/library.ts';
import { latencies, request } from '../speed/measure.ts';
import { startServer } from '../speed/peers.ts';
import { MIB } from './post.ts';

const CALLERS = 50;

const repeat = (count: number, call: (n: number) => unknown): Promise<unknown> =>
  Promise.all(
    Array.from({ length: CALLERS }, (_, caller) => latencies(count / CALLERS, (n) => call(n * CALLERS + caller))),
  );

async function fullQueue(gatewayUrl: string): Promise<string> {
  const [limit, more] = [50_000, 100];
  const unblocked = gate();
  let landed = 0;
  const site = await serve(async (req, res) => {
    if (req.url === '/act') await unblocked.opened.then(() => landed++);
    sendJson(res, {}, req.url.startsWith('/.well-known') ? 404 : 200);
  });
  const when = { type: 'website', app: 'site', repeat: true };
  const actions = [{ type: 'http', app: 'site', method: 'POST', path: '/act', timeout_seconds: 600 }];
  const env = await newEnv(
    { websites: { site: { url: site.url } }, triggers: [{ id: 'each', when, actions }] },
    gatewayUrl,
  );
  await repeat(limit + more, () => request(`${env.url}/website/site/`));
  await env.reaches('each', { failure_count: more });
  unblocked.open();
  const { problems } = await env.post('/settle', { timeout_seconds: 600 });
  assert.ok(problems.some(({ kind }: { kind: string }) => kind === 'fire_dropped'));
  assert.equal(landed, limit);
  return `${landed} landed, and ${more} are logged as dropped`;
}

async function largeAnswers(gatewayUrl: string): Promise<string> {
  const server = await startMcpServer({ text: ({ mib }: { mib: number }) => 'x'.repeat(mib * MIB) });
  const env = await newEnv({ servers: { large: { url: server.url } } }, gatewayUrl);
  assert.equal((await env.call('text', { mib: 63 })).status, 200);
  const { status, body } = await env.call('text', { mib: 65 });
  assert.equal(status, 500);
  assert.match(body.error, /the answer is over/);
  return body.error;
}

async function manyAnswers(gatewayUrl: string): Promise<string> {
  const text = 'x'.repeat(8 * MIB);
  const server = await startMcpServer({ text: () => text });
  const env = await newEnv({ servers: { large: { url: server.url } } }, gatewayUrl);
  const call = { method: 'POST', body: JSON.stringify({ action: 'call_tool', tool_name: 'text' }) };
  const sizes = Array.from({ length: 100 }, async () => (await request(`${env.url}/step`, call)).length);
  assert.ok((await Promise.all(sizes)).every((size) => size > text.length));
  assert.deepEqual((await env.settle()).problems, []);
  return 'all served';
}

async function fullSite(nodeOptions: string, callFor: (n: number) => [string, object]): Promise<string> {
  const site = await startServer('library', { ...seededWith(1000), NODE_OPTIONS: nodeOptions });
  const write = (n: number): Promise<string> => {
    const [query, named] = callFor(n);
    const headers = { 'content-type': 'application/json', ...named };
    return request(`${site.url}/api/loans${query}`, { method: 'POST', headers, body: '{"book":1}' });
  };
  await repeat(100_000, write);
  await assert.rejects(write(100_000), /answered 429/);
  await write(0);
  const peak = Math.round(residentMib(site.pid, 'VmHWM'));
  await site.stop();
  return `429; the site peaked at ${peak} MiB`;
}

export const countCases = (gatewayUrl: string, nodeOptions: string): Record<string, () => Promise<string>> => ({
  'a tool that answers 63 MiB, and then 65': () => largeAnswers(gatewayUrl),
  '100 answers of 8 MiB at once': () => manyAnswers(gatewayUrl),
  '50,000 waiting fires, and then 100 more': () => fullQueue(gatewayUrl),
  '100,000 rollouts in a site, and then one more': () =>
    fullSite(nodeOptions, (n) => ['', { 'agentenv-rollout': `r${n}` }]),
  '100,000 sids in a site, and then one more': () => fullSite(nodeOptions, (n) => [`?sid=s${n}`, {}]),
});
