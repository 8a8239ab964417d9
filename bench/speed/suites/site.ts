import { join } from 'node:path';
import { pythonBin } from '../../../test/interop/python.ts';
import { seededWith } from '../library.ts';
import { inTurns, pin, wrk } from '../measure.ts';
import { type Peer, requirePrograms, serverFile, startPeer, startServer } from '../peers.ts';
import { compared } from '../report.ts';

export async function run(): Promise<void> {
  requirePrograms({ wrk: 'wrk' });
  const seed = seededWith(100_000);
  const ours = await startServer('library', seed);
  const python = await startPeer(() => [join(pythonBin(), 'python'), serverFile('library.py')], seed);
  const koa = await startServer('bare-koa');
  const rateOf =
    ({ url, pid }: Peer) =>
    async () => {
      pin(pid, 0);
      return (await wrk(`${url}/api/books/99000`, { core: 1, seconds: 3 })).perSecond;
    };
  const rates = await inTurns(3, { ours: rateOf(ours), python: rateOf(python), koa: rateOf(koa) });
  compared('SDK site, JSON route on 100,000 records', rates.ours, '/s', [
    { name: 'Python protocol package', value: rates.python, target: { atLeast: 5 } },
    { name: 'Koa with a fixed answer', value: rates.koa },
  ]);
  await Promise.all([ours.stop(), python.stop(), koa.stop()]);
}
