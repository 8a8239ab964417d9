import type { Agents } from '../api/automations/agents.ts';
import type { Receivers } from '../api/automations/receivers.ts';
import type { Envs } from '../envs/index.ts';
import type { GatewayServices } from '../envs/services.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Refusals } from './refusals.ts';
import type { Vault } from './vault.ts';

export interface WebhookOptions extends Omit<GatewayServices, 'world'> {
  /** The control token, which is the operator's bearer. */
  token: string;
  secretKey: string;
  agents(): Agents;
  receivers?(): Receivers;
  publicUrl(): string;
  envs: Pick<Envs, 'exists' | 'taskIds' | 'sampleRollout'>;
}

export interface Parts extends WebhookOptions {
  receivers(): Receivers;
  refusals: Refusals;
  vault: Vault;
  dispatcher: Dispatcher;
  /** Brings schedules and leftovers in line soon, rather than at the next sweep. */
  syncSoon(): void;
}
