import type { Problem } from './shapes.ts';
import { formatWallTime } from './time/instants.ts';

/** Whose doing a problem is. A trainer drops an episode for the scenario's or the infrastructure's, and not the agent's. */
export type ProblemCause = Problem['cause'];

/** Every kind of problem, with its cause unless whoever reports it knows better. */
const USUAL_CAUSES = {
  action_failed: 'scenario',
  answer_lost: 'infrastructure',
  bad_tool: 'scenario',
  barrier_timeout: 'infrastructure',
  body_ambiguous: 'agent',
  body_too_large: 'agent',
  body_unread: 'agent',
  browser_shared: 'scenario',
  changes_mixed: 'scenario',
  check_skipped: 'infrastructure',
  clock_not_set: 'scenario',
  clock_not_synced: 'infrastructure',
  detections_lost: 'infrastructure',
  eval_error: 'infrastructure',
  executor_refused: 'scenario',
  fire_dropped: 'agent',
  fire_interrupted: 'scenario',
  gateway_down: 'infrastructure',
  gateway_lost: 'infrastructure',
  gateway_missing: 'infrastructure',
  not_anchored: 'scenario',
  not_served: 'infrastructure',
  not_settled: 'infrastructure',
  outage: 'infrastructure',
  outcome_unknown: 'infrastructure',
  path_ambiguous: 'agent',
  rewrite_failed: 'scenario',
  site_lost_state: 'infrastructure',
  site_not_restored: 'infrastructure',
  site_shared: 'scenario',
  site_unreachable: 'infrastructure',
  verify_failed: 'scenario',
} as const satisfies Record<string, ProblemCause>;

export type ProblemKind = keyof typeof USUAL_CAUSES;

export const PROBLEM_KINDS = Object.keys(USUAL_CAUSES) as ProblemKind[];

/** Something that makes a run unfit for grading, as it is reported. */
export interface Trouble {
  kind: ProblemKind;
  detail: string;
  cause?: ProblemCause;
}

/** Format 1 stored problems without their cause. */
export const problemCause = ({ kind, cause }: { kind: string; cause?: ProblemCause }): ProblemCause =>
  cause ?? USUAL_CAUSES[kind as ProblemKind];

export const problemOf = (trouble: Trouble, triggerId: string | null, atMs: number): Problem => ({
  kind: trouble.kind,
  cause: problemCause(trouble),
  trigger_id: triggerId,
  detail: trouble.detail,
  count: 1,
  first_at: formatWallTime(atMs),
});
