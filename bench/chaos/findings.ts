// Prints what a part found, and keeps its evidence.
import { mkdirSync, writeFileSync } from 'node:fs';
import type { Member } from './cluster.ts';

const SHOWN = 5;

export function tally(words: string[]): string {
  const counts = new Map<string, number>();
  for (const word of words.toSorted()) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts].map(([word, count]) => `${count} ${word}`).join(', ');
}

/** Gives whether every promise was kept and every process is still running. */
export function printFindings(
  promises: Record<string, string>,
  breaches: [string, string][],
  members: Member[],
): boolean {
  console.log();
  for (const [promise, text] of Object.entries(promises)) {
    const found = breaches.filter(([broken]) => broken === promise);
    console.log(found.length === 0 ? `ok      ${text}` : `BROKEN  ${text}: ${found.length} times`);
    for (const [, evidence] of found.slice(0, SHOWN)) console.log(`          ${evidence}`);
  }
  const crashed = members.filter(({ running }) => !running.isRunning());
  for (const { name, log } of crashed) console.log(`BROKEN  ${name} ended by itself:\n${log.slice(-2000)}`);
  return breaches.length === 0 && crashed.length === 0;
}

export function saveEvidence(part: string, evidence: object, members: Member[]): void {
  const file = `.scratch/chaos-${part}.json`;
  const logs = Object.fromEntries(members.map(({ name, log }) => [name, log.split('\n')]));
  mkdirSync('.scratch', { recursive: true });
  writeFileSync(file, JSON.stringify({ timeOrigin: performance.timeOrigin, ...evidence, logs }));
  console.log(`\nEvery request, landing and log line is in ${file}.`);
}
