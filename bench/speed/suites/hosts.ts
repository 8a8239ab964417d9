// Through the proxy, with TLS. Nothing is pinned: each proxy shares both cores with the client and the site.
import assert from 'node:assert/strict';
import { ProxyAgent } from 'undici';
import { proxyUrl } from '../../../api/proxy.ts';
import { inTurns, latencies, median, rate } from '../measure.ts';
import { onPath, requireFires, startOurs } from '../ours.ts';
import { startInstantSite, startMitmproxyWithTls } from '../peers.ts';
import { compared } from '../report.ts';

const ORIGIN = 'https://shop.example.com';
const CALLERS = 32;
const REVIEW = '<p>A planted review</p>';
const PAGES = { '/page': 'Rewriting a 100 KB page', '/changing': 'Rewriting one that is different each time' };

/** Gives a function that makes a request over one of its kept tunnels, and checks the answer. */
function clientOf(uri: string) {
  const agent = new ProxyAgent({ uri, requestTls: { rejectUnauthorized: false } });
  const get = async (path: string, expected: string): Promise<void> => {
    const { statusCode, body } = await agent.request({ origin: ORIGIN, path, method: 'GET' });
    assert.ok(Buffer.from(await body.arrayBuffer()).includes(expected) && statusCode === 200);
    get.count++;
  };
  get.count = 0;
  return get;
}

export async function run(): Promise<void> {
  const site = await startInstantSite();
  const [ours, mitmproxy] = await Promise.all([startOurs(), startMitmproxyWithTls(site)]);
  const websites = { shop: { url: site.url, domains: [new URL(ORIGIN).host], allowShared: true } };
  const rewrite = { html: [{ select: '#reviews', append: REVIEW }] };
  const document = {
    websites,
    open: true,
    triggers: Object.keys(PAGES).map((id) => ({ id, when: onPath(id), rewrite })),
  };
  const env = await ours.newEnv(document);
  const rollout = await env.rollout();

  async function measure(path: string, expected: string) {
    const clients = {
      env: clientOf(proxyUrl(env.declared)),
      rollout: clientOf(proxyUrl(rollout.created)),
      mitmproxy: clientOf(mitmproxy.url),
    };
    const each = (how: (get: () => Promise<void>) => Promise<number>) =>
      Object.fromEntries(Object.entries(clients).map(([name, get]) => [name, () => how(() => get(path, expected))]));
    await inTurns(
      1,
      each((get) => rate(CALLERS, 2, get)),
    );
    const rates = await inTurns(
      3,
      each((get) => rate(CALLERS, 2, get)),
    );
    const times = await inTurns(
      3,
      each(async (get) => median(await latencies(50, get))),
    );
    return { clients, rates, times };
  }

  function report(work: string, { rates, times }: Awaited<ReturnType<typeof measure>>, atLeast: number): void {
    const beside = [{ name: 'mitmproxy', value: rates.mitmproxy, target: { atLeast } }];
    compared(work, rates.env, '/s', beside);
    compared('… in a rollout', rates.rollout, '/s', beside);
    compared('… in a rollout, one at a time', times.rollout, ' ms', [{ name: 'mitmproxy', value: times.mitmproxy }]);
  }

  report('GET 100 B through the proxy, with TLS', await measure('/api/products/42', 'done'), 4);
  for (const [path, work] of Object.entries(PAGES)) {
    const rewritten = await measure(path, REVIEW);
    await requireFires(env, path, rewritten.clients.env.count);
    await requireFires(rollout, path, rewritten.clients.rollout.count);
    report(work, rewritten, 2);
  }
  await Promise.all([ours, mitmproxy, site].map(({ stop }) => stop()));
}
