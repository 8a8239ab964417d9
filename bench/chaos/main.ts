import { Argument, Option, program } from 'commander';
import { mochaGlobalTeardown } from '../../test/support/hooks.ts';
import { runScript } from './cluster.ts';
import { failover } from './failover.ts';
import { limits } from './limits.ts';
import { WITHOUT } from './safeguards.ts';
import { SIZES, storm } from './storm.ts';
import { validity } from './validity/index.ts';

const VALIDITY_ROUNDS = 5;

const PARTS: Record<string, () => Promise<boolean>> = {
  faults: () =>
    storm({ ...SIZES[short ? 'short' : 'full'], ...(calls >= 0 && { calls, requests: calls }) }, seed, without),
  validity: () => validity(short ? 1 : VALIDITY_ROUNDS, seed, without),
  limits: () => limits(only),
  failover,
};

program
  .name('npm run chaos --')
  .addArgument(new Argument('[parts...]', 'default: all').choices(Object.keys(PARTS)))
  .option('--short', 'each kind of fault and each try once, without limits and failover')
  .option('--only <regex>', 'of the limits, only the cases whose names match')
  .option('--calls <number>', 'the least number of webhook calls, and of matching requests', Number)
  .option('--seed <number>', 'chooses the faults, their targets and their lengths', Number, 1)
  .addOption(new Option('--without <safeguards...>', 'the checks should then fail').choices(Object.keys(WITHOUT)))
  .parse();
const { short, only, calls, seed, without = [] } = program.opts();

await runScript(async () => {
  const unnamed = short || without.length > 0 ? ['faults', 'validity'] : Object.keys(PARTS);
  let passed = true;
  for (const part of program.args.length > 0 ? program.args : unnamed) {
    if (!(await PARTS[part]?.())) passed = false;
    await mochaGlobalTeardown();
  }
  return passed;
});
