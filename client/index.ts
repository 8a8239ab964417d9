export * from '../api/automations/addresses.ts';
export type { AutomationView, DeliveryView, RunView } from '../api/automations/views.ts';
export type { Episode, EpisodeSummary, Finished } from '../api/episodes.ts';
export type { Evaluation, EvaluationResults } from '../api/evaluations.ts';
export type {
  ClockMoved,
  ClockState,
  EnvDetail,
  EnvSummary,
  Explanation,
  FiringEvent,
  SettleReport,
  SiteReport,
  TimelineEvent,
  TrajectoryLine,
  TriggerRow,
} from '../api/shapes.ts';
export type { Problem } from '../triggers/shapes.ts';
export type { Automation, Run, WaitOptions } from './automation.ts';
export type { Env, Rollout } from './env.ts';
export { StagecueError } from './errors.ts';
export type { EvaluationWaitOptions } from './evaluation.ts';
export type { FollowOptions, Update } from './follow.ts';
export type { Answer, Body, Query, RouteName } from './routes.ts';
export { Stagecue } from './stagecue.ts';
export type { CallOptions, ClientOptions, KeyedOptions } from './transport.ts';
