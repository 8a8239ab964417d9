import type { Client } from '@temporalio/client';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import type { Agents } from '../api/automations/agents.ts';
import type { Bus } from '../store/bus.ts';
import type { Database } from '../store/database.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Vault } from './vault.ts';

export interface WebhookOptions {
  db: Database;
  bus: Bus;
  temporal: Client;
  taskQueue: string;
  log: Logger;
  metrics: Registry;
  /** The control token, which is the operator's bearer. */
  token: string;
  secretKey: string;
  agents(): Agents;
  publicUrl(): string;
  envs: { exists(envId: string): Promise<boolean> };
}

export interface Parts extends WebhookOptions {
  vault: Vault;
  dispatcher: Dispatcher;
  /** Brings schedules and leftovers in line soon, rather than at the next sweep. */
  syncSoon(): void;
}
