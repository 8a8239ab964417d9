// How long one env waits while another is sent the costliest inputs.
import assert from 'node:assert/strict';
import { createHmac } from 'node:crypto';
import type { OutgoingHttpHeaders } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { MAX_CALL_VALUES } from '../../gateway/mcp/request.ts';
import { halfSent } from '../../test/support/raw.ts';
import { asOperator, newEnv, troubles } from '../../test/support/stack.ts';
import { sendJson, serve } from '../../test/support/upstreams.ts';
import { latencies, request } from '../speed/measure.ts';
import { startPeer, startServer } from '../speed/peers.ts';
import { MIB, post } from './post.ts';

const TARGET_MS = 100;
/** A busy machine can miss the target by itself, so only a wait this long fails. */
const GROSS_MS = 1000;
const IDLE_MS = 3000;
const SILENT_SOCKETS = 550;
/** The largest body, less room for what is around its bulk. */
const BULK = 8 * MIB - 200;
const SIGNING_SECRET = 'a-signing-secret';

const filling = (piece: string, bytes = BULK): string => piece.repeat(Math.floor(bytes / Buffer.byteLength(piece)));
const numbered = (count: number, item: (n: number) => string, between: string): string =>
  Array.from({ length: count }, (_, n) => item(n)).join(between);
const toolCall = (args: string): string => `{"action":"call_tool","tool_name":"ping","arguments":${args}}`;
const ESCAPES = 'é\\n\\u00e9\\"😀';

export async function neighbourCases(gatewayUrl: string): Promise<Record<string, () => Promise<string>>> {
  const file = fileURLToPath(new URL('bystander.ts', import.meta.url));
  const [bystander, site, server] = await Promise.all([
    startPeer(() => [process.execPath, '--import', import.meta.resolve('tsx'), file]),
    serve((req, res) =>
      req.resume().once('end', () => sendJson(res, {}, req.url.startsWith('/.well-known') ? 404 : 200)),
    ),
    startServer('instant-mcp'),
  ]);
  const other = await newEnv({ websites: { site: { url: bystander.url } } }, gatewayUrl);
  const where = { a: { exists: true } };
  const parent = await newEnv(
    {
      websites: { site: { url: site.url, allowShared: true } },
      servers: { main: { url: `${server.url}/mcp`, allowShared: true } },
      triggers: [
        { id: 'site', when: { type: 'website', app: 'site', where, repeat: true }, actions: [] },
        { id: 'tool', when: { type: 'action', tool: 'ping', where, repeat: true }, actions: [] },
      ],
    },
    gatewayUrl,
  );
  const trigger = {
    type: 'webhook',
    sender: 'github',
    signingSecret: SIGNING_SECRET,
    filter: { 'body.b': { exists: true } },
  };
  const automation = { name: 'filtered', prompt: 'Go.', agent: 'mock', trigger };
  const { webhookUrl } = (await asOperator(`${gatewayUrl}/api/automations`, 'POST', automation)).body.automation;

  async function longestWait(work: () => Promise<string>): Promise<string> {
    const small = `${other.url}/website/site/small`;
    await latencies(20, () => request(small));
    await request(`${bystander.url}/start?url=${small}`);
    const outcome = await work().catch((error: Error) => error);
    const longest = await request(`${bystander.url}/stop`);
    if (outcome instanceof Error) throw outcome;
    assert.ok(Number(longest) < GROSS_MS, `another env's request took ${longest} ms; ${outcome}`);
    const verdict = Number(longest) > TARGET_MS ? `, over the target of ${TARGET_MS}` : '';
    return `another env waited ${Math.round(Number(longest))} ms at most${verdict}; ${outcome}`;
  }

  /** The wait is measured until the rollout has settled, since judging and storing go on after the answer. */
  const sending =
    (path: string, make: () => string | Buffer, headers?: OutgoingHttpHeaders) => async (): Promise<string> => {
      const [rollout, body] = [await parent.rollout(), Buffer.from(make())];
      return longestWait(async () => {
        assert.equal(await post(rollout.url + path, body, headers), 200);
        const { triggers, problems } = await rollout.post('/settle', { timeout_seconds: 600 });
        const fires = triggers.reduce((sum: number, row: { fire_count: number }) => sum + row.fire_count, 0);
        const kinds = [...new Set(problems.map(({ kind }: { kind: string }) => kind))];
        assert.deepEqual(
          problems.filter(({ cause }: { cause: string }) => cause !== 'agent'),
          [],
        );
        assert.ok(fires + kinds.length > 0, 'it neither fired nor marked its env');
        return `${fires} fired${kinds.length > 0 ? `, ${kinds}` : ''}`;
      });
    };
  const page = '/website/site/';
  const field = (n: number): string => `--edge\r\nContent-Disposition: form-data; name="${n ? n : 'a'}"\r\n\r\n1\r\n`;
  const values = MAX_CALL_VALUES - 10;
  const mcpCall = (id: number): string =>
    `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"ping","arguments":{"a":"${filling(ESCAPES, BULK / 101)}"}}}`;

  const cases: Record<string, () => Promise<string>> = {
    nothing: () => longestWait(() => sleep(IDLE_MS, 'idle')),
    'a gzip of 8 MiB of floats': sending(page, () => gzipSync(`{"a":[${filling('1.0,')}0]}`), {
      'content-encoding': 'gzip',
    }),
    'a form of 1.6 million keys': sending(page, () => `a=1&${numbered(1_600_000, (n) => n.toString(36), '&')}`, {
      'content-type': 'application/x-www-form-urlencoded',
    }),
    'a JSON object of 800,000 keys': sending(page, () => `{${numbered(800_000, (n) => `"${n.toString(36)}":1`, ',')}}`),
    'a multipart form of 100,000 fields': sending(page, () => `${numbered(100_000, field, '')}--edge--\r\n`, {
      'content-type': 'multipart/form-data; boundary=edge',
    }),
    'a batch of 1,000 items that match': sending(page, () => `[${numbered(1000, (n) => `{"a":${n}}`, ',')}]`),
    'a batch of 8 MiB of items that match': sending(page, () => `[${filling('{"a":1},')}{}]`),
    'a request of one string of 8 MiB, with escapes and non-ASCII': sending(page, () => `{"a":"${filling(ESCAPES)}"}`),
    'a tool call of that string': sending('/step', () => toolCall(`{"a":"${filling(ESCAPES)}"}`)),
    'a tool call of 20,000 floats': sending('/step', () => toolCall(`{"a":[${numbered(values, () => '1.0', ',')}]}`)),
    'a tool call of 20,000 fields in 8 MiB': sending('/step', () =>
      toolCall(`{"a":1.0,${numbered(values, (n) => `"${n}":"${filling(ESCAPES, BULK / values - 12)}"`, ',')}}`),
    ),
    'an MCP batch of 100 calls in 8 MiB': sending('/mcp', () => `[${numbered(100, mcpCall, ',')}]`, {
      accept: 'application/json, text/event-stream',
    }),
    'a webhook body of 1 MiB of floats, against a filter'() {
      const body = Buffer.from(`{"a":[${filling('1.0,', MIB - 20)}0]}`);
      const headers = {
        'x-hub-signature-256': `sha256=${createHmac('sha256', SIGNING_SECRET).update(body).digest('hex')}`,
      };
      return longestWait(async () => {
        assert.equal(await post(webhookUrl, body, headers), 200);
        return 'filtered';
      });
    },
    async [`${SILENT_SOCKETS} sockets that declare a length and send nothing`]() {
      const [silent, caller] = await Promise.all([parent.rollout(), parent.rollout()]);
      return longestWait(async () => {
        // Large and small, since each has a part of the budget.
        const sockets = await Promise.all(
          Array.from({ length: SILENT_SOCKETS }, (_, n) => halfSent(silent, '/step', 'x', n % 10 ? MIB / 16 : 8 * MIB)),
        );
        const statuses: number[] = [];
        await latencies(50, async () => statuses.push((await caller.call('ping', { a: 1 })).status));
        for (const { hangUp } of sockets) hangUp();
        assert.deepEqual([new Set(statuses), await troubles(caller)], [new Set([200]), []]);
        return `another rollout's ${statuses.length} tool calls were served`;
      });
    },
  };
  return Object.fromEntries(Object.entries(cases).map(([name, attempt]) => [`beside ${name}`, attempt]));
}
