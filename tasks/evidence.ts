import type { Problem } from '../triggers/shapes.ts';

/** By site, as in a settle report. */
export type SiteReports = Record<
  string,
  { state_diff: Record<string, unknown> | null; changed_by?: Record<string, unknown> }
>;

/** What came of running a `check` or a `command`. */
export type Asked = { holds: boolean; found?: unknown } | { broken: string };

/** All that a grade depends on. */
export interface Evidence {
  report: { problems: Problem[]; triggers: { id: string; fire_count: number }[]; sites: SiteReports };
  trajectory: Record<string, unknown>[];
  answer?: string;
  /** The report's `sites` after the solution was played. */
  solutionSites?: SiteReports;
  /** By the expectation's index. */
  asked: Record<number, Asked>;
}

/** The evidence cannot say whether an expectation holds. */
export class Ungradable extends Error {}
