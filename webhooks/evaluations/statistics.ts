// What an evaluation's valid attempts add up to. docs/evaluations.md explains the methods.
import type { Statistics } from '../../api/evaluations.ts';
import type { CountedAttempt } from '../../store/automations/evaluations.ts';

type Attempt = Pick<CountedAttempt, 'task' | 'state' | 'findings'>;

interface Score {
  passed: number;
  valid: number;
}

const Z_95 = 1.959964;
const COMMONEST = 10;

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
const mean = (values: number[]): number => sum(values) / values.length;
const rateOf = ({ passed, valid }: Score): number => passed / valid;

export function groupBy<Item>(items: Item[], keyOf: (item: Item) => string): [string, Item[]][] {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(item);
  }
  return [...groups];
}

/**
 * How many independent attempts would tell as much as these. It is the number of tasks if each task always ends the
 * same way, and nears the number of attempts as the tasks' rates draw together.
 */
function effectiveSize(scores: Score[], rate: number): number {
  const tasks = scores.length;
  const ifIndependent = tasks ** 2 / sum(scores.map(({ valid }) => 1 / valid));
  if (tasks === 1) return ifIndependent;
  if (rate === 0 || rate === 1) return tasks;
  const varianceOfRate = sum(scores.map((score) => (rateOf(score) - rate) ** 2)) / (tasks - 1) / tasks;
  return Math.min(Math.max((rate * (1 - rate)) / varianceOfRate, tasks), ifIndependent);
}

function wilsonInterval(rate: number, size: number): NonNullable<Statistics['interval']> {
  const pull = Z_95 ** 2 / size;
  const centre = (rate + pull / 2) / (1 + pull);
  const reach = Math.sqrt(pull * (rate * (1 - rate) + pull / 4)) / (1 + pull);
  return { low: rate === 0 ? 0 : centre - reach, high: rate === 1 ? 1 : centre + reach };
}

/** C(passed, k) / C(valid, k), as a product that cannot overflow. */
function chanceAllPass({ passed, valid }: Score, k: number): number {
  let chance = 1;
  for (let drawn = 0; drawn < k; drawn++) chance *= Math.max(passed - drawn, 0) / (valid - drawn);
  return chance;
}

function passHatK(scores: Score[]): Statistics['passHatK'] {
  const most = scores.reduce((highest, { valid }) => Math.max(highest, valid), 0);
  return Array.from({ length: most }, (_, index) => {
    const k = index + 1;
    const enough = scores.filter(({ valid }) => valid >= k);
    return { k, value: mean(enough.map((score) => chanceAllPass(score, k))), tasks: enough.length };
  });
}

function metricsOf(valid: Attempt[]): Statistics['metrics'] {
  const values = valid.flatMap(({ findings }) => Object.entries(findings?.metrics ?? {}));
  return groupBy(values, ([name]) => name).map(([name, all]) => ({
    name,
    held: all.filter(([, held]) => held).length,
    of: all.length,
  }));
}

function failedChecksOf(task: string, attempts: Attempt[]): Statistics['failedChecks'] {
  const failed = attempts.flatMap(({ findings }) => [...new Set(findings?.failed)]);
  return groupBy(failed, (wanted) => wanted).map(([wanted, all]) => ({ task, wanted, count: all.length }));
}

export function statisticsOf(attempts: Attempt[]): Statistics {
  const valid = attempts.filter(({ state }) => state === 'pass' || state === 'fail');
  const tasks = groupBy(valid, ({ task }) => task);
  const scores = tasks.map(([, all]) => ({
    passed: all.filter(({ state }) => state === 'pass').length,
    valid: all.length,
  }));
  const passRate = scores.length > 0 ? mean(scores.map(rateOf)) : null;
  return {
    passRate,
    interval: passRate === null ? null : wilsonInterval(passRate, effectiveSize(scores, passRate)),
    passHatK: passHatK(scores),
    metrics: metricsOf(valid),
    failedChecks: tasks
      .flatMap(([task, all]) => failedChecksOf(task, all))
      .sort((a, b) => b.count - a.count)
      .slice(0, COMMONEST),
  };
}
