// What results mean, and how the console and the commands put them to people.
import type { SettleReport } from './shapes.ts';

export const isSpoiledByAgent = ({ problems }: SettleReport): boolean =>
  problems.some(({ cause }) => cause === 'agent');

export function adviceOn(report: SettleReport): string {
  if (report.valid) return 'Fit for grading.';
  return isSpoiledByAgent(report) ? 'The agent spoiled this run, so count it as a failure.' : 'Do not grade this run.';
}

export const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;

/** Follows a rate that leaves out tasks with too few valid attempts. */
export const overTasks = (counted: number, all: number): string =>
  counted < all ? `, over ${counted} of ${all} tasks` : '';
