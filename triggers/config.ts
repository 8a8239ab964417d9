import { own } from '../lib/issues.ts';
import type { Executor, Trigger } from './schema/trigger.ts';

/** The part of a registration that is not its triggers. */
export interface TriggerConfig {
  watch_roles?: string[];
  executor?: Executor;
  executors: Record<string, Executor>;
}

export interface RegisteredTrigger {
  /** Never used again in its env, so work for a removed or reset trigger cannot pass for its successor's. */
  key: number;
  spec: Trigger;
  /** It came from the env's document, which may therefore replace or delete it. */
  declared: boolean;
}

export const executorOf = (config: TriggerConfig, name: string | undefined): Executor | undefined =>
  name === undefined ? config.executor : own(config.executors, name);

export const executorRoles = ({ executor, executors }: TriggerConfig): string[] =>
  [executor ?? [], Object.values(executors)].flat().map(({ role }) => role);

export const isExecutorRole = (config: TriggerConfig, role: string): boolean => executorRoles(config).includes(role);
