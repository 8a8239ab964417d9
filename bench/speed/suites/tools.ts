import { startPythonGateway } from '../../../test/interop/python-gateway.ts';
import { atExit } from '../../../test/support/hooks.ts';
import { send, TOKEN } from '../../../test/support/stack.ts';
import { inTurns, type Load, latencies, median, request, wrk } from '../measure.ts';
import { barrier, requireFires, startOurs } from '../ours.ts';
import { requirePrograms, startServer } from '../peers.ts';
import { compared } from '../report.ts';

const JSON_TYPE = { 'content-type': 'application/json' };
const BARRIERS = 200;

const trigger = {
  id: 'held',
  when: { type: 'action', tool: 'go', repeat: true },
  barrier,
  actions: [{ type: 'tool', tool: 'act', args: {}, verify: { tool: 'check', predicate: { equals: 'all-done' } } }],
};

const stepCall = (tool: string) => ({
  method: 'POST',
  headers: JSON_TYPE,
  body: JSON.stringify({ action: 'call_tool', tool_name: tool, arguments: {} }),
});

export async function mcpCall(url: string): Promise<Load> {
  const headers: Record<string, string> = { ...JSON_TYPE, accept: 'application/json, text/event-stream' };
  const params = { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'bench', version: '1' } };
  const opened = await send(url, { headers, body: { jsonrpc: '2.0', id: 0, method: 'initialize', params } });
  headers['mcp-session-id'] = opened.headers.get('mcp-session-id') as string;
  await send(url, { headers, body: { jsonrpc: '2.0', method: 'notifications/initialized' } });
  return {
    method: 'POST',
    headers,
    body: '{"jsonrpc":"2.0","id":{n},"method":"tools/call","params":{"name":"ping","arguments":{}}}',
  };
}

export async function run(): Promise<void> {
  requirePrograms({ wrk: 'wrk' });
  const server = await startServer('instant-mcp');
  const servers = { main: { url: `${server.url}/mcp` } };
  const [ours, python] = [await startOurs(), await startPythonGateway({ servers })];
  atExit(python.stop);
  const env = await ours.newEnv({ servers, triggers: [trigger] });
  await request(`${python.url}/step`, stepCall('ping'));
  await request(`${python.url}/triggers/register`, {
    method: 'POST',
    headers: { authorization: `Bearer ${TOKEN}` },
    body: JSON.stringify({ triggers: [trigger] }),
  });
  const both = (measure: (base: string) => Promise<number>) =>
    inTurns(3, { ours: () => measure(env.url), python: () => measure(python.url) });

  for (const [path, loadFor] of [
    ['/mcp', mcpCall],
    ['/step', async () => stepCall('ping')],
  ] as const) {
    const rates = await both(
      async (base) =>
        (await wrk(base + path, { ...(await loadFor(base + path)), expect: 'all-done', connections: 16, seconds: 3 }))
          .perSecond,
    );
    compared(`Tool call that matches nothing, ${path}`, rates.ours, '/s', [
      { name: 'Python gateway', value: rates.python, target: { atLeast: 3 } },
    ]);
  }
  const alone = await both(async (base) =>
    median(await latencies(200, () => request(`${base}/step`, stepCall('ping')))),
  );
  compared('… one at a time, median', alone.ours, ' ms', [{ name: 'Python gateway', value: alone.python }]);
  const held = await both(async (base) =>
    median(await latencies(BARRIERS, () => request(`${base}/step`, stepCall('go')))),
  );
  await requireFires(env, 'held', 3 * BARRIERS);
  compared('Barrier on a tool call, median', held.ours, ' ms', [
    { name: 'Python gateway, in memory', value: held.python },
  ]);
  await Promise.all([ours, python, server].map(({ stop }) => stop()));
}
