// Each input at a usual size and at ten times that. The fixed cost of a call makes some ratios less than ten.
import { seededWith } from '../library.ts';
import { inTurns, latencies, request, residentMb, timed } from '../measure.ts';
import { barrier, onPath, requireFires, startOurs } from '../ours.ts';
import { startInstantSite, startServer } from '../peers.ts';
import { compared } from '../report.ts';
import { firedEvery } from './pages.ts';

/** Ten, with a tenth of it for noise. */
const LINEAR = { atMost: 11 };

const post = (body: object) => ({
  method: 'POST',
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify(body),
});
const list = <T>(length: number, item: (n: number) => T): T[] => Array.from({ length }, (_, n) => item(n));

async function grow(
  work: string,
  usual: number,
  measure: (size: number) => Promise<number>,
  unit = ' ms',
): Promise<void> {
  const { small, large } = await inTurns(3, { small: () => measure(usual), large: () => measure(usual * 10) });
  compared(work.replace('#', (usual * 10).toLocaleString('en')), large, unit, [
    { name: 'a tenth of that', value: small, target: LINEAR },
  ]);
}

export async function run(): Promise<void> {
  const [site, mcp, ours] = await Promise.all([startInstantSite(), startServer('instant-mcp'), startOurs()]);
  const upstreams = {
    websites: { shop: { url: site.url, allowShared: true } },
    servers: { main: { url: `${mcp.url}/mcp`, allowShared: true } },
  };
  const action = { type: 'http', app: 'shop', method: 'POST', path: '/act' };

  await grow('Registering # triggers', 1000, async (count) => {
    const env = await ours.newEnv(upstreams);
    return timed(() =>
      env
        .post('/triggers/register', { triggers: list(count, (n) => ({ when: onPath(`/${n}`), actions: [action] })) })
        .then(env.settle),
    );
  });
  await grow('One request that fires # triggers', 100, async (count) => {
    const env = await ours.newEnv({
      ...upstreams,
      triggers: list(count, (n) => ({ id: `t${n}`, when: onPath('/'), barrier, actions: [action] })),
    });
    await env.settle();
    const ms = await timed(() => request(`${env.url}/website/shop/`));
    return requireFires(env, 't0', 1).then(() => ms);
  });
  await grow('A fire of # actions', 100, async (count) => {
    const env = await ours.newEnv({
      ...upstreams,
      triggers: [{ id: 't', when: onPath('/'), barrier, actions: list(count, () => action) }],
    });
    return timed(() => request(`${env.url}/website/shop/`).then(() => requireFires(env, 't', 1)));
  });
  await grow('A queue of # repeats', 500, async (count) => {
    const env = await ours.newEnv({ ...upstreams, triggers: [{ id: 't', when: onPath('/'), actions: [action] }] });
    const callers = () => Promise.all(list(50, () => latencies(count / 50, () => request(`${env.url}/website/shop/`))));
    return timed(() => callers().then(() => requireFires(env, 't', count)));
  });
  await grow('Catching up on # marks', 5000, (count) => timed(() => firedEvery(ours, count)));
  await grow('Catching up on # marks with an action', 100, async (count) => {
    const clock = { virtual_time: '2030-01-01T00:00:00Z', virtual_seconds_per_real_second: 0 };
    const env = await ours.newEnv({
      ...upstreams,
      clock,
      triggers: [{ id: 't', when: { type: 'time', every: 'PT1S', count }, actions: [action] }],
    });
    return timed(() =>
      env.put('/clock/advance', { virtual_time: '2031-01-01T00:00:00Z' }).then(() => requireFires(env, 't', count)),
    );
  });

  const reading = await ours.newEnv({
    ...upstreams,
    triggers: [{ when: { ...onPath('/sink'), where: { never: { exists: true } } }, actions: [] }],
  });
  const rows = (count: number, length: number) => ({
    rows: list(count, (id) => ({ id, text: 'x'.repeat(length - 22) })),
  });
  const fiveTimes = (url: string, call: ReturnType<typeof post>) => timed(() => latencies(5, () => request(url, call)));
  await grow('Reading args from five bodies of # kB', 800, (size) =>
    fiveTimes(`${reading.url}/website/shop/sink`, post(rows(size * 10, 100))),
  );
  // Long rows, since a call holds at most 20,000 values.
  await grow('Five tool calls with # kB of arguments', 800, (size) =>
    fiveTimes(`${reading.url}/step`, post({ action: 'call_tool', tool_name: 'ping', arguments: rows(size / 2, 2000) })),
  );
  await grow(
    'Memory of an SDK site with # records',
    100_000,
    async (count) => {
      const library = await startServer('library', seededWith(count));
      const megabytes = residentMb(library.pid);
      return library.stop().then(() => megabytes);
    },
    ' MB',
  );
  await Promise.all([ours, site, mcp].map(({ stop }) => stop()));
}
