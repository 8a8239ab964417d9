// Drives many rollouts of the booking demo at once with a scripted agent, and grades each from its settle report.
// It starts the demo itself, unless STAGECUE_URL and STAGECUE_TOKEN name a gateway that serves it.
import { isDeepStrictEqual, parseArgs } from 'node:util';
import { type Env, Stagecue } from 'stagecue/client';
import { startExample } from '../up.ts';
import { type Diary, MANNERS, type Manner, scriptedAgent, type Task } from './agent.ts';
import { crossover, type Grade, grade } from './grader.ts';

const DESERVED: Record<Manner, Grade> = {
  careful: 'pass',
  'wrong-city': 'wrong booking',
  'books-twice': 'booked twice',
  'gives-up': 'no booking',
  'never-looks': 'no cancellation',
};

/** Six in ten are careful. */
const mannerOf = (index: number): Manner => MANNERS[index % 10] ?? 'careful';

/** Each has a last day of its own, and all want the same place, which a shared site could let only once. */
const taskOf = (index: number): Task => ({
  checkOut: new Date(Date.UTC(2030, 4, 18 + index)).toISOString().slice(0, 10),
});

async function evaluate(env: Env, count: number): Promise<string[]> {
  const before = await env.settle();
  const started = Date.now();
  const rollouts = await Promise.all(Array.from({ length: count }, () => env.createRollout({ ttl: 'PT10M' })));
  const diaries = await Promise.all(
    rollouts.map(({ sites }, index) => scriptedAgent(sites.booking as string, taskOf(index), mannerOf(index))),
  );
  // Only now that every agent has acted, so that anything which leaks has had its chance.
  const results = await Promise.all(
    rollouts.map(async (rollout, index) => {
      const report = await rollout.settle();
      const [manner, given] = [mannerOf(index), grade(report, taskOf(index))];
      const faults = crossover(report, await rollout.trajectory(), diaries[index] as Diary);
      if (given !== DESERVED[manner]) faults.push(`a ${manner} agent was graded "${given}"`);
      faults.push(...report.problems.map(({ detail }) => detail));
      return { manner, given, faults: faults.map((fault) => `${rollout.id}: ${fault}`) };
    }),
  );
  console.log(
    `${count} rollouts were made, played by a scripted agent and graded in ${(Date.now() - started) / 1000} s.\n`,
  );

  const rows = results.map(({ manner, given }) => `${manner.padEnd(14)}${given}`);
  console.log('ROLLOUTS  SCRIPT        GRADE');
  for (const row of new Set(rows))
    console.log(`${String(rows.filter((other) => other === row).length).padEnd(10)}${row}`);

  await Promise.all(rollouts.map((rollout) => rollout.delete()));
  const faults = results.flatMap((result) => result.faults);
  return isDeepStrictEqual(await env.settle(), before) ? faults : [...faults, `the env '${env.id}' itself changed`];
}

const { values } = parseArgs({ options: { count: { type: 'string', default: '200' }, env: { type: 'string' } } });
if (!/^[1-9]\d*$/.test(values.count)) throw new Error('--count must be a whole number, 1 or more');

const { STAGECUE_URL: url, STAGECUE_TOKEN: token } = process.env;
const { cue, stop } = url ? { cue: new Stagecue({ url, token }), stop: undefined } : await startExample('booking');
try {
  const faults = await evaluate(cue.env(values.env), Number(values.count));
  const summary =
    faults.length > 0
      ? `${faults.length} faults. The first:`
      : 'Every grade is the deserved one, and nothing crossed over.';
  console.log(['', summary, ...faults.slice(0, 10)].join('\n'));
  if (faults.length > 0) process.exitCode = 1;
} finally {
  await stop?.();
}
