// `npm run bench` runs every suite; `npm run bench -- proxy barrier` runs some.
import { cpus, loadavg } from 'node:os';
import { mochaGlobalTeardown as stopEverything } from '../../test/support/hooks.ts';
import { printTable } from './report.ts';

const SUITES = 'episodes proxy hosts tools barrier webhooks site rollouts copies tasks pages growth features'.split(
  ' ',
);
/** These run only when they are named: one takes long, and the other needs Go. */
const ON_DEMAND = ['crowd', 'real-server'];

const wanted = process.argv.slice(2);
const unknown = wanted.filter((name) => ![...SUITES, ...ON_DEMAND].includes(name));
if (unknown.length > 0)
  throw new Error(`No suite ${unknown.join(', ')}. The suites are ${[...SUITES, ...ON_DEMAND].join(', ')}.`);

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stopEverything().then(() => process.exit(130)));
console.log(
  `${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}, load ${loadavg()[0]?.toFixed(1)} at the start`,
);
for (const name of wanted.length > 0 ? wanted : SUITES) {
  console.log(`\n${name}`);
  try {
    await (await import(`./suites/${name}.ts`)).run();
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
  await stopEverything();
}
printTable();
process.exit();
