// One gateway with 10,000 live rollouts.
import { setTimeout as sleep } from 'node:timers/promises';
import { control, startDemo } from '../episode.ts';
import { inPool, latencies, median, residentMb } from '../measure.ts';
import { compared } from '../report.ts';

const LIVE = 10_000;
const SAMPLE = 100;
const IDLE_SECONDS = 10;

export async function run(): Promise<void> {
  const demo = await startDemo();
  await demo.measure(15);

  /** The sample is made before the others, so that its workflows have been pushed out of the worker's cache. */
  async function survey(others: number) {
    const rollouts = await inPool(SAMPLE + others, async () => {
      const rollout = await demo.create();
      await control('GET', `${rollout.url}/triggers/state`);
      return rollout;
    });
    await sleep(IDLE_SECONDS * 1000);
    const used = (): number => Object.values(demo.cpu()).reduce((sum, seconds) => sum + seconds);
    const before = used();
    await sleep(IDLE_SECONDS * 1000);
    const idleCpu = ((used() - before) / IDLE_SECONDS) * 100;
    const memory = { Stagecue: demo.pid, Temporal: demo.temporalPid, 'the site': demo.site.pid };
    const mb = Object.entries(memory).map(([name, pid]) => [name, residentMb(pid)] as const);
    const barrier = median(await latencies(SAMPLE, (n) => demo.open(rollouts[n])));
    await inPool(SAMPLE, (n) => demo.end(rollouts[n]));
    return { idleCpu, mb: new Map(mb), barrier, episodes: (await demo.measure(10)).perSecond };
  }

  const [few, many] = [await survey(0), await survey(LIVE)];
  const beside = (value: number) => [{ name: `with ${SAMPLE}`, value }];
  for (const [name, mb] of many.mb)
    compared(`Memory of ${name} with 10,000 live rollouts`, mb, ' MB', beside(few.mb.get(name)));
  compared('… idle CPU, with Temporal, Postgres and the site', many.idleCpu, '% of a core', beside(few.idleCpu));
  compared("… an old rollout's first barrier, median", many.barrier, ' ms', beside(few.barrier));
  compared('… episodes beside them', many.episodes, '/s', beside(few.episodes));
  await demo.stop();
}
