// Each proxy has core 0 to itself; wrk and the site share core 1.
import { join } from 'node:path';
import { startPythonGateway } from '../../../test/interop/python-gateway.ts';
import { atExit } from '../../../test/support/hooks.ts';
import { buildRelease } from '../../../test/upgrade/release.ts';
import { inTurns, type Load, pin, wrk } from '../measure.ts';
import { startOurs } from '../ours.ts';
import { startInstantSite, startMitmproxy, startNginxProxy, startServer, startWireMock } from '../peers.ts';
import { compared } from '../report.ts';

const PATH = '/api/products/42?page=2';
const post = (bytes: number): Load => ({
  method: 'POST',
  headers: { 'Content-Type': 'application/json' },
  body: JSON.stringify({ note: 'x'.repeat(bytes - 11) }),
});
const WORK: [name: string, path: string, load: Load][] = [
  ['GET 100 B', PATH, {}],
  ['POST 100 B', PATH, post(100)],
  ['GET 1 MB', '/large', { connections: 8 }],
  ['POST 1 MB', '/sink', { ...post(1_000_000), connections: 8 }],
];

/** Half by an exact path and half by a regex, all close to the path that is asked for. */
const nearMisses = (count: number): object[] =>
  Array.from({ length: count }, (_, n) => ({
    when: {
      type: 'website',
      app: 'shop',
      path: n % 2 ? { equals: `/api/products/${n}/buy` } : { regex: `^/api/orders/${n}/\\w+$` },
      where: { note: { exists: true } },
    },
    actions: [],
  }));

export async function run(): Promise<void> {
  const site = await startInstantSite();
  const websites = { shop: { url: site.url, allowShared: true } };
  const ours = await startOurs();
  const release = await startOurs({}, { main: join(buildRelease(), 'dist/cli/main.js'), startServices: null });
  const python = await startPythonGateway({ websites });
  atExit(python.stop);
  const [bare, wireMock, mitmproxy, nginx] = await Promise.all([
    startServer('bare-proxy', { SITE: site.url }),
    startWireMock(site),
    startMitmproxy(site),
    startNginxProxy(site),
  ]);
  const shopWith = async (count: number): Promise<string> =>
    `${(await ours.newEnv({ websites, triggers: nearMisses(count) })).url}/website/shop`;
  const bases = {
    none: await shopWith(0),
    thousand: await shopWith(1000),
    rollout: `${(await (await ours.newEnv({ websites, triggers: nearMisses(10) })).rollout()).url}/website/shop`,
    release: `${(await release.newEnv({ websites: { shop: { url: site.url } } })).url}/website/shop`,
    bare: bare.url,
    wireMock: wireMock.url,
    python: `${python.url}/website/shop`,
    mitmproxy: mitmproxy.url,
    nginx: nginx.url,
  };
  for (const [, path, load] of WORK) await wrk(wireMock.url + path, { ...load, seconds: path === PATH ? 15 : 3 });
  for (const [, path, load] of WORK)
    for (const base of [bases.none, bases.thousand, bases.rollout, bases.release, bare.url])
      await wrk(base + path, { ...load, seconds: 1 });
  const proxies = [ours, release, bare, wireMock, python, mitmproxy, nginx];
  for (const { pid } of proxies) pin(pid, 0);
  pin(site.pid, 1);

  for (const [name, path, load] of WORK) {
    const contenders = Object.entries(bases).map(([key, base]) => [
      key,
      // The Python gateway may answer nothing in the usual two seconds.
      async () => (await wrk(base + path, { ...load, core: 1, ...(key === 'python' && { seconds: 5 }) })).perSecond,
    ]);
    const rates = await inTurns<keyof typeof bases>(3, Object.fromEntries(contenders));
    compared(`Unmatched ${name}, no trigger`, rates.none, '/s', [
      { name: 'bare Koa and http-proxy', value: rates.bare, target: { atLeast: 0.85 } },
      { name: 'release e956de0', value: rates.release },
      { name: 'WireMock', value: rates.wireMock, target: { atLeast: 2 } },
      { name: 'Python gateway', value: rates.python, target: { atLeast: 10 } },
      { name: 'mitmproxy', value: rates.mitmproxy },
      { name: 'nginx', value: rates.nginx },
    ]);
    compared('… in a rollout, with 10 triggers', rates.rollout, '/s', [
      { name: 'in an env', value: rates.none, target: { atLeast: 0.9 } },
      { name: 'WireMock', value: rates.wireMock, target: name === WORK[0][0] ? { atLeast: 2 } : undefined },
    ]);
    compared('… with 1,000 triggers', rates.thousand, '/s', [
      { name: 'none', value: rates.none, target: { atLeast: 0.9 } },
    ]);
  }
  await Promise.all([...proxies, site].map(({ stop }) => stop()));
}
