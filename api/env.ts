import type { TriggerConfig } from '../triggers/config.ts';
import { changeRules, type ToolRules } from '../triggers/permissions.ts';
import { DEFAULT_ROLE } from '../triggers/schema/fields.ts';
import type { Clock } from '../triggers/time/clock.ts';
import { parseInstant } from '../triggers/time/instants.ts';
import type { ClockSetting, EnvDocument, Upstream } from './env-document.ts';

/** What the operator declared, apart from the triggers. */
export interface Setup
  extends Pick<EnvDocument, 'roles' | 'clock' | 'permissions' | 'record' | 'open_svc' | 'open' | 'retain'> {
  websites: Record<string, Upstream>;
  servers: Record<string, Upstream>;
  /** The roles and executors that the document gave, which a later document may take back. */
  declared: Partial<TriggerConfig>;
  rollout?: RolloutSetup;
}

export interface RolloutSetup {
  parent: string;
  role?: string;
  ttlSeconds: number;
  task?: string;
  /** It was given a task, data or labels, which are stored beside it. */
  hasStart?: boolean;
  /** Upstreams whose state other envs see too. */
  shared: string[];
}

/** What changes while an env is in use. */
export interface Live {
  config: TriggerConfig;
  concurrentFires: boolean;
  clock: Clock | null;
  rules: ToolRules;
  /** By site: which life of its data this env started with. */
  generations: Record<string, string>;
  /** When the reset that is under way began. */
  resetting?: number;
  /** How the rollout is ending. From then on it serves its agent no more. */
  endedBy?: 'finish' | 'expiry';
  /** How many resets have ended, and what the last could not restore. */
  lastReset?: { number: number; unable: string[]; failures: string[] };
  /** Names this env's own data at sites that keep some for each env. Without one it has the sites' main data. */
  dataKey?: string;
  nextKey: number;
}

export interface Env {
  id: string;
  /** The id with a suffix that an earlier env of this id did not have. Rows and the workflow go by it. */
  ref: string;
  version: number;
  setup: Setup;
  live: Live;
}

/** What someone needs to act in an env in a role. */
export interface Invitation {
  url: string;
  mcp_url: string;
  sites: Record<string, string>;
  headers: Record<string, string>;
}

export const envWorkflowId = (ref: string): string => `env:${ref}`;

/** Counts an env's plays: what lies between two resets. */
export const playOf = ({ live }: Env): number => live.lastReset?.number ?? 0;

/** A rollout's own role stands in for `default`, so it is watched unless the env chose other roles. */
export function watchedRoles({ setup, live }: Env): string[] {
  const roles = live.config.watch_roles ?? [DEFAULT_ROLE];
  const own = setup.rollout?.role;
  const wereChosen = setup.declared.watch_roles !== undefined || roles.join() !== DEFAULT_ROLE;
  return own === undefined || own === DEFAULT_ROLE || wereChosen ? roles : [DEFAULT_ROLE, own].sort();
}

/** The names to redact, if the env keeps its requests' bodies. */
export const recordsBodies = ({ setup: { record } }: Env): string[] | undefined =>
  typeof record === 'object' && record.bodies ? (record.redact ?? []) : undefined;

export function clockFrom(setting: ClockSetting, wallMs: number): Clock {
  const t0 = parseInstant(setting.virtual_time);
  return { t0, virtual: t0, wallMs, rate: setting.virtual_seconds_per_real_second ?? 1, timeZone: setting.time_zone };
}

export const startingClock = (setup: Setup): Clock | null => (setup.clock ? clockFrom(setup.clock, Date.now()) : null);

export const startingRules = (setup: Setup): ToolRules => (setup.permissions ?? []).reduce(changeRules, {});
