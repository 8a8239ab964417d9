// Rollouts in calm, with agents that misbehave, and with a fault aimed at each.
import { machine, startCluster } from '../cluster.ts';
import { printFindings, saveEvidence } from '../findings.ts';
import { randomStreams } from '../random.ts';
import { switchOff } from '../safeguards.ts';
import { startMocks } from './mocks.ts';
import { HANG_UPS } from './scripts/hang-ups.ts';
import { AFTER_RESET, HONEST } from './scripts/honest.ts';
import { MISHAPS } from './scripts/mishaps.ts';
import { SHORTCUTS } from './scripts/shortcuts.ts';
import { SPELLINGS } from './scripts/spellings.ts';
import { type Script, Trainer } from './trainer.ts';
import { breachesOf, RUN_PROMISES, summaryOf, verdictOn } from './verdicts.ts';

const PLAYERS = 3;

interface Phase {
  name: string;
  scripts: Script[];
  atOnce: number;
}

/** A copy for each playing, since each must provoke what it is meant to. */
const times = (count: number, scripts: Script[]): Script[] =>
  Array.from({ length: count }, () => scripts.map((script) => ({ ...script }))).flat();

export async function validity(rounds: number, seed: number, without: string[]): Promise<boolean> {
  const newRandom = randomStreams(seed);
  const [cluster, mocks] = await Promise.all([startCluster({ gateways: 2, workers: 1 }), startMocks()]);
  await switchOff(cluster, without);
  const trainer = await new Trainer(cluster, mocks).start();
  const phases: Phase[] = [
    { name: 'Calm', scripts: times(4 * rounds, [...HONEST, AFTER_RESET]), atOnce: PLAYERS },
    { name: 'Hang-ups', scripts: times(rounds, HANG_UPS), atOnce: PLAYERS },
    { name: 'Spellings', scripts: times(rounds, SPELLINGS), atOnce: PLAYERS },
    { name: 'Shortcuts', scripts: times(rounds, SHORTCUTS), atOnce: PLAYERS },
    { name: 'Mishaps', scripts: times(rounds, MISHAPS), atOnce: 1 },
  ];

  console.log(`\nValidity with seed ${seed}, on ${machine()}`);
  for (const { name, scripts, atOnce } of phases) {
    const from = performance.now();
    const queue = scripts.map((script) => ({ script, random: newRandom() })).values();
    const player = async (): Promise<void> => {
      for (const { script, random } of queue) await trainer.play(script, random);
    };
    await Promise.all(Array.from({ length: atOnce }, player));
    const deeds = mocks.deeds();
    const played = trainer.runs.filter(({ script }) => scripts.includes(script)).map((run) => verdictOn(run, deeds));
    console.log(`${name}, ${Math.round((performance.now() - from) / 1000)} s: ${summaryOf(played)}`);
  }

  // Judged again at the end, for what landed late.
  const deeds = mocks.deeds();
  const verdicts = trainer.runs.map((run) => verdictOn(run, deeds));
  const breaches = [...breachesOf(verdicts)];
  const members = [...cluster.gateways, ...cluster.workers, ...Object.values(mocks.sites)];
  const passed = printFindings(RUN_PROMISES, breaches, members);
  saveEvidence('validity', { breaches, verdicts, deeds }, members);
  return passed;
}
