// Inputs at and far past the size limits, against a gateway and a worker with small heaps.
import assert from 'node:assert/strict';
import type { OutgoingHttpHeaders } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { asOperator, newEnv, TOKEN } from '../../test/support/stack.ts';
import { sendJson, serve } from '../../test/support/upstreams.ts';
import { residentMib } from '../soak/probe.ts';
import { machine, startCluster } from './cluster.ts';
import { countCases } from './counts.ts';
import { neighbourCases } from './neighbours.ts';
import { type Body, MIB, post } from './post.ts';

const HEAP_MIB = 512;
const DYING_MS = 2000;
const GIB = 2 ** 30;
/** What "flat" allows: buffers that wait for the collector. */
const UPLOAD_GROWTH_MIB = 150;

async function answers(count: number, send: () => Promise<number | 'reset'>, allowed: unknown[]): Promise<string> {
  const got = await Promise.all(Array.from({ length: count }, send));
  const tally = [...new Set(got)].map((status) => `${got.filter((each) => each === status).length} × ${status}`);
  assert.ok(
    got.every((status) => allowed.includes(status)),
    tally.join(', '),
  );
  return tally.join(', ');
}

export async function limits(only = ''): Promise<boolean> {
  console.log(`Limits with heaps of ${HEAP_MIB} MiB, on ${machine()}`);
  let received = 0;
  const site = await serve(async (req, res) => {
    for await (const chunk of req) received += chunk.length;
    sendJson(res, {}, req.url.startsWith('/.well-known') ? 404 : 200);
  });
  site.server.keepAliveTimeout = 120_000;
  const config = { agents: { mock: { http: site.url } } };
  const nodeOptions = `--max-old-space-size=${HEAP_MIB}`;
  const { gateways, workers, healthy } = await startCluster({ gateways: 1, workers: 1, config, nodeOptions });
  const [{ url, running }] = gateways;
  const when = { type: 'website', app: 'site', method: 'POST', where: { a: { exists: true } }, repeat: true };
  const clock = { virtual_time: '2030-01-07T09:00:00Z' };
  const document = { websites: { site: { url: site.url } }, clock, triggers: [{ id: 'args', when, actions: [] }] };
  const env = await newEnv(document, url);
  const automation = { name: 'signed', prompt: 'Go.', agent: 'mock', trigger: { type: 'webhook', sender: 'github' } };
  const hook = (await asOperator(`${url}/api/automations`, 'POST', automation)).body.automation.webhookUrl;

  const page = `${env.url}/website/site/`;
  const args = { before: '{"a":"', after: '"}' };
  const call = { before: '{"action":"call_tool","tool_name":"get_time","arguments":{"a":"', after: '"}}' };
  const part = (disposition: string): string => `--edge\r\nContent-Disposition: form-data; ${disposition}\r\n\r\n`;
  const form = { before: `${part('name="a"')}1\r\n${part('name="f"; filename="f"')}`, after: '\r\n--edge--\r\n' };
  const multipart = { 'content-type': 'multipart/form-data; boundary=edge' };
  const signed = { 'x-hub-signature-256': 'sha256=00' };
  const listOf = (item: string): Buffer =>
    Buffer.from(`${call.before.slice(0, -1)}[${`${item},`.repeat((8 * MIB - 100) / (item.length + 1))}0]}}`);
  const objects = listOf('{}');
  const bomb = gzipSync(Buffer.alloc(256 * MIB, ' '));

  const upload = (body: Omit<Body, 'bytes'>, headers?: OutgoingHttpHeaders) => async (): Promise<string> => {
    const [before, resident] = [received, residentMib(running.pid, 'VmHWM')];
    assert.equal(await post(page, { ...body, bytes: GIB }, headers), 200);
    assert.equal(received - before, GIB);
    const growth = Math.round(residentMib(running.pid, 'VmHWM') - resident);
    assert.ok(growth < UPLOAD_GROWTH_MIB, `the peak grew by ${growth} MiB`);
    return `the peak grew by ${growth} MiB`;
  };
  const tries =
    (count: number, allowed: unknown[], ...what: Parameters<typeof post>) =>
    (): Promise<string> =>
      answers(count, () => post(...what), allowed);
  const [step, tooLarge, busy] = [`${env.url}/step`, [413, 'reset'], [200, 503, 'reset']];
  const operator = { authorization: `Bearer ${TOKEN}` };

  const cases: Record<string, () => Promise<string>> = {
    'a 1 GiB JSON upload': upload(args),
    'a 1 GiB chunked JSON upload': upload({ ...args, isChunked: true }),
    'a 1 GiB multipart upload': upload(form, multipart),
    'a 1 GiB chunked multipart upload': upload({ ...form, isChunked: true }, multipart),
    async 'both forms fired, and the JSON is logged as too large'() {
      const { problems, triggers } = await env.settle();
      assert.equal(triggers[0].fire_count, 2);
      assert.ok(problems.some(({ kind }: { kind: string }) => kind === 'body_too_large'));
      return 'yes';
    },
    'a tool call of 8 MiB': tries(1, [200], step, { ...call, bytes: 8 * MIB }),
    'a tool call of 8 MiB of empty objects': tries(1, [413], step, objects),
    'a tool call of 8 MiB of floats': tries(1, [413], step, listOf('1.0')),
    'a chunked tool call of 1 GiB': tries(1, tooLarge, step, { ...call, bytes: GIB, isChunked: true }),
    '200 tool calls of 8 MiB at once': tries(200, busy, step, { ...call, bytes: 8 * MIB }),
    '200 chunked ones': tries(200, busy, step, { ...call, bytes: 8 * MIB, isChunked: true }),
    '20 of empty objects': tries(20, [...tooLarge, 503], step, objects),
    '2,000 tool calls of 60 KiB at once': tries(2000, busy, step, { ...call, bytes: 60 * 1024 }),
    '200 JSON requests of 8 MiB at once': tries(200, [200], page, { ...args, bytes: 8 * MIB }),
    '200 forms with 8 MiB of text at once': tries(
      200,
      [200],
      page,
      { before: part('name="a"'), after: form.after, bytes: 8 * MIB },
      multipart,
    ),
    '200 requests that unpack to 256 MiB': tries(200, [200], page, bomb, { 'content-encoding': 'gzip' }),
    'a chunked webhook call of 1 GiB': tries(1, tooLarge, hook, { bytes: GIB, isChunked: true }, signed),
    '1,000 wrongly signed calls of 1 MiB at once': tries(1000, [401, 503, 'reset'], hook, { bytes: MIB }, signed),
    'a control body of 32 MiB': tries(
      1,
      [200],
      `${env.url}/triggers/register`,
      { before: '{"triggers":[],"description":"', after: '"}', bytes: 32 * MIB },
      operator,
    ),
    'a control body of 1 GiB': tries(
      1,
      tooLarge,
      `${env.url}/triggers/register`,
      { ...args, bytes: GIB, isChunked: true },
      operator,
    ),
    async '10,000 triggers, and then one more'() {
      const triggers = Array.from({ length: 10_000 }, (_, n) => ({ id: `t${n}`, when, actions: [] }));
      const full = await newEnv({ ...document, triggers }, url);
      await full.visit('/site/', { body: { a: 1 } });
      const { triggers: rows } = await full.settle();
      assert.equal(rows.filter((row: { fire_count: number }) => row.fire_count === 1).length, 10_000);
      const { status, body } = await full.control('POST', '/triggers/register', { triggers: [{ when, actions: [] }] });
      assert.equal(status, 400);
      return body.error;
    },
    async 'a trajectory larger than the heap'() {
      for (let sent = 0; sent < HEAP_MIB; sent += 8) assert.equal(await post(step, { ...call, bytes: 8 * MIB }), 200);
      let bytes = 0;
      for await (const chunk of (await fetch(`${env.url}/trajectory`, { headers: operator })).body ?? [])
        bytes += chunk.length;
      assert.ok(bytes > HEAP_MIB * MIB && (await env.get('/timeline')).lines.length > 0);
      return `${Math.round(bytes / MIB)} MiB read`;
    },
    ...(await neighbourCases(url)),
    ...countCases(url, nodeOptions),
  };

  const chosen = Object.entries(cases).filter(([name]) => new RegExp(only).test(name));
  let passed = chosen.length > 0;
  for (const [name, attempt] of chosen) {
    const from = performance.now();
    const outcome = await attempt().catch((error: Error) => error);
    // A process that ran out of memory has closed its connections a moment before it is seen to end.
    if (typeof outcome !== 'string') await sleep(DYING_MS);
    const dead = [...gateways, ...workers].find((member) => !member.running.isRunning());
    if (dead) throw new Error(`${name} ended ${dead.name}:\n${dead.log.slice(-3000)}`);
    passed &&= typeof outcome === 'string';
    const cost = `${Math.round(performance.now() - from)} ms, peak ${Math.round(residentMib(running.pid, 'VmHWM'))} MiB`;
    console.log(`${typeof outcome === 'string' ? 'ok     ' : 'BROKEN '} ${name}: ${outcome} (${cost})`);
    await healthy();
  }
  return passed;
}
