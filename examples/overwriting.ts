// Plays many rollouts at once, in each of which the world edits a record as the agent opens it, and grades their reports.
import { parseArgs } from 'node:util';
import type { SettleReport } from 'stagecue/client';
import { startExample } from './up.ts';

type Fields = Record<string, unknown>;

export interface Scenario {
  example: string;
  record: { site: string; collection: string; id: unknown };
  /** Each has a value of its own to write, so that one which reached another's copy would show. */
  agent(rollout: { url: string; sites: Record<string, string> }, value: string, isCareful: boolean): Promise<void>;
  didTask(record: Fields, value: string): boolean;
  keptWorldsEdit(record: Fields): boolean;
}

interface Changes {
  state_diff?: Record<string, { changed: { id: unknown; after: Fields }[] }>;
  changed_by?: Record<string, { id: unknown; edited_by?: Record<string, string[]> }[]>;
}

const OVERWROTE = 'overwrote the edit';

function grade({ record, didTask, keptWorldsEdit }: Scenario, report: SettleReport, value: string): string[] {
  if (!report.valid) return ['not valid', report.problems.map(({ detail }) => detail).join('; ')];
  const { state_diff, changed_by } = report.sites[record.site] as Changes;
  const after = state_diff?.[record.collection]?.changed.find(({ id }) => id === record.id)?.after ?? {};
  const edits = changed_by?.[record.collection]?.find(({ id }) => id === record.id)?.edited_by ?? {};
  const whose = Object.entries(edits).map(([field, actors]) => `${field}: ${actors.join(', then ')}`);
  const verdict = !didTask(after, value) ? 'not done' : keptWorldsEdit(after) ? 'pass' : OVERWROTE;
  return [verdict, whose.sort().join('; ')];
}

const printRow = (...cells: unknown[]): void =>
  console.log(cells.map((cell, at) => String(cell).padEnd([10, 10, 20][at] ?? 0)).join(''));

export async function playAll(scenario: Scenario): Promise<void> {
  const { count } = parseArgs({ options: { count: { type: 'string', default: '20' } } }).values;
  if (!/^[1-9]\d*$/.test(count)) throw new Error('--count must be a whole number, 1 or more');
  const { cue, stop } = await startExample(scenario.example);
  try {
    const started = Date.now();
    const rollouts = await Promise.all(Array.from({ length: Number(count) }, () => cue.env().createRollout()));
    const isCareful = (index: number): boolean => index % 4 !== 3;
    await Promise.all(rollouts.map((rollout, index) => scenario.agent(rollout, `Agent ${index}`, isCareful(index))));
    const reports = await Promise.all(rollouts.map((rollout) => rollout.settle()));
    console.log(`${count} rollouts were made, played and graded in ${(Date.now() - started) / 1000} s.\n`);

    const grades = reports.map((report, index) => grade(scenario, report, `Agent ${index}`));
    const rows = grades.map((cells, index) => [isCareful(index) ? 'careful' : 'careless', ...cells].join('\n'));
    printRow('ROLLOUTS', 'SCRIPT', 'GRADE', 'WHO EDITED WHAT');
    for (const row of new Set(rows)) printRow(rows.filter((other) => other === row).length, ...row.split('\n'));
    if (grades.some(([verdict], index) => verdict !== (isCareful(index) ? 'pass' : OVERWROTE))) process.exitCode = 1;
  } finally {
    await stop();
  }
}
