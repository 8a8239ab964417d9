// Features through each interface that users call, at a usual size and at ten times that.
import assert from 'node:assert/strict';
import { Stagecue } from '../../../client/index.ts';
import { stagecue } from '../../../test/support/processes.ts';
import { TOKEN } from '../../../test/support/stack.ts';
import { startMcpServer, startSite } from '../../../test/support/upstreams.ts';
import { seededWith } from '../library.ts';
import { latencies, median, request, timed } from '../measure.ts';
import { barrier, onPath, requireFires, startOurs } from '../ours.ts';
import { startInstantSite, startServer } from '../peers.ts';
import { compared } from '../report.ts';
import { mcpCall } from './tools.ts';

const post = (body: object) => ({
  method: 'POST',
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify(body),
});
const times = <T>(length: number, make: (n: number) => T): T[] => Array.from({ length }, (_, n) => make(n));

/** `cost` gives milliseconds. It runs once more at the usual size, to warm up. */
async function atTwoSizes(work: string, usual: number, cost: (size: number) => Promise<number>): Promise<void> {
  await cost(usual);
  const small = await cost(usual);
  compared(work.replace('N', (10 * usual).toLocaleString('en')), await cost(10 * usual), ' ms', [
    { name: `at ${usual.toLocaleString('en')}`, value: small, target: { atMost: 11 } },
  ]);
}

export async function run(): Promise<void> {
  const [site, instant] = [await startServer('library', seededWith(1000)), await startInstantSite()];
  const ours = await startOurs({ agents: { instant: { http: instant.url } } });
  const cue = new Stagecue({ url: ours.url, token: TOKEN });
  const websites = { shop: { url: site.url } };
  async function command(...args: string[]): Promise<void> {
    const { code, stdout, stderr } = await stagecue([...args, '--url', ours.url], { env: { STAGECUE_TOKEN: TOKEN } });
    assert.equal(code, 0, stdout + stderr);
  }
  const loan = (book) => ({ type: 'http', app: 'shop', method: 'POST', path: '/api/loans', body: { book } });
  const envOfTasks = (count: number, task = {}) =>
    ours.newEnv({
      websites,
      tasks: {
        lend: {
          prompt: 'Borrow a book.',
          params: { book: 1 },
          variants: times(count, (book) => ({ book: book + 1 })),
          expect: [{ site: 'shop', collection: 'loans', added: { book: { equals: '${params.book}' } } }],
          solution: [loan('${params.book}')],
          ...task,
        },
      },
    });

  await atTwoSizes('Client: finishing an episode of N writes, graded against its solution', 10, async (writes) => {
    const env = await envOfTasks(1, {
      expect: [{ same_as_solution: true }],
      solution: times(writes, (n) => loan(n + 1)),
    });
    const rollout = await cue.env(env.id).createRollout({ task: 'lend/0' });
    await latencies(writes, (n) => request(`${rollout.sites.shop}api/loans`, post({ book: n + 1 })));
    return timed(async () => assert.equal((await rollout.finish()).outcome, 'pass'));
  });
  await atTwoSizes('HTTP: starting a rollout with N records of its own', 1000, async (count) => {
    const env = await ours.newEnv({ websites });
    const data = { shop: { loans: times(count, (n) => ({ id: n + 1, book: 1 })) } };
    return median(await latencies(5, () => env.rollout({ data })));
  });
  await atTwoSizes('Command: task check, on N variants', 5, async (count) => {
    const env = await envOfTasks(count);
    return timed(() => command('task', 'check', '--env', env.id));
  });
  const evaluated = new Map<number, string>();
  await atTwoSizes('Command: eval, on N variants', 10, async (count) => {
    const { id } = await envOfTasks(count);
    evaluated.set(count, id);
    return timed(() => command('eval', '--agent', 'instant', '--env', id));
  });
  await atTwoSizes('Command: episode export, of N episodes', 10, (count) =>
    timed(() => command('episode', 'export', '--env', evaluated.get(count))),
  );

  await atTwoSizes('Site: a barrier whose action posts the form on a page of N rows', 100, async (rows) => {
    const html = `<table>${'<tr><td>A row</td></tr>'.repeat(rows)}</table><form method=post><input name=title></form>`;
    const app = await startSite({
      'GET /edit': (_, res) => res.writeHead(200, { 'content-type': 'text/html' }).end(html),
    });
    const edit = { type: 'http', app: 'shop', method: 'POST', path: '/edit', form_from: '/edit', form: { title: 'x' } };
    const triggers = [{ id: 'edit', when: onPath('/'), barrier, actions: [edit] }];
    const env = await ours.newEnv({ websites: { shop: { url: app.url } }, triggers });
    const ms = median(await latencies(20, () => request(`${env.url}/website/shop/`)));
    await requireFires(env, 'edit', 20);
    return ms;
  });
  await atTwoSizes('MCP: a tool call whose result of N items is rewritten', 1000, async (count) => {
    const result = JSON.stringify({ items: times(count, (id) => ({ id, name: 'A blue mug', price: 5 })) });
    const server = await startMcpServer({ ping: () => result });
    const rewrite = { json: [{ op: 'replace', path: '/items/0/price', value: 1 }] };
    const triggers = [{ id: 'lie', when: { type: 'action', tool: '*', repeat: true }, rewrite }];
    const env = await ours.newEnv({ servers: { shop: { url: server.url } }, triggers });
    const call = await mcpCall(`${env.url}/mcp`);
    const ms = median(
      await latencies(20, (n) => request(`${env.url}/mcp`, { ...call, body: call.body.replace('{n}', `${n}`) })),
    );
    await requireFires(env, 'lie', 20);
    return ms;
  });
  await Promise.all([ours, site, instant].map(({ stop }) => stop()));
}
