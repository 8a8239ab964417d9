import { setTimeout as sleep } from 'node:timers/promises';
import { seededWith } from '../library.ts';
import { cpuSeconds, latencies, median, request, residentMb } from '../measure.ts';
import { barrier, onPath, startOurs } from '../ours.ts';
import { startServer } from '../peers.ts';
import { compared, measured } from '../report.ts';

const COUNT = 1000;
const IDLE_SECONDS = 10;

export async function run(): Promise<void> {
  const site = await startServer('library', seededWith(10_000));
  const ours = await startOurs();
  const lend = { type: 'http', app: 'shop', method: 'POST', path: '/api/loans', body: { book: 1 } };
  const env = await ours.newEnv({
    websites: { shop: { url: site.url } },
    triggers: [{ when: onPath('/api/books/1'), barrier, actions: [lend] }],
  });
  const pids = [ours.pid, site.pid, ours.temporalPid];
  const total = (read: (pid: number) => number): number => pids.reduce((sum, pid) => sum + read(pid), 0);
  async function idleCpu(): Promise<number> {
    await sleep(IDLE_SECONDS * 1000);
    const before = total(cpuSeconds);
    await sleep(IDLE_SECONDS * 1000);
    return ((total(cpuSeconds) - before) / IDLE_SECONDS) * 100;
  }

  const [cpuBefore, memoryBefore] = [await idleCpu(), total(residentMb)];
  const rollouts = [];
  const creating = await latencies(COUNT, async () => rollouts.push(await env.rollout()));
  measured('Creating a rollout, median', median(creating), ' ms', { atMost: 50 });
  await latencies(COUNT, (n) => request(`${rollouts[n].url}/website/shop/api/books/1`));
  compared('CPU with 1,000 idle rollouts that have fired', await idleCpu(), '% of a core', [
    { name: 'with none', value: cpuBefore },
  ]);
  measured('… memory for each, in Stagecue, Temporal and the site', (total(residentMb) - memoryBefore) / COUNT, ' MB', {
    atMost: 1,
  });
  measured('Settling a rollout, median', median(await latencies(100, (n) => rollouts[n].settle())), ' ms');
  measured('Resetting one, median', median(await latencies(100, (n) => rollouts[n].post('/reset'))), ' ms');
  measured(
    'Deleting one, median',
    median(await latencies(100, (n) => ours.api('DELETE', `/api/envs/${rollouts[n].id}`))),
    ' ms',
  );
  await Promise.all([ours.stop(), site.stop()]);
}
