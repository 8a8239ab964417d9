import type { Client } from '@temporalio/client';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import type { Bus } from '../store/bus.ts';
import type { Database } from '../store/database.ts';
import type { World } from '../triggers/world.ts';
import type { Access } from './access.ts';
import type { Addresses } from './addresses.ts';
import type { Barriers } from './detection/barriers.ts';
import type { Judges } from './detection/judges.ts';
import type { Recorder } from './detection/recorder.ts';
import type { WorkflowLink } from './detection/workflow-link.ts';
import type { WriteTurns } from './detection/write-turns.ts';
import type { EnvCache } from './envs/cache.ts';

export interface GatewayServices {
  db: Database;
  bus: Bus;
  temporal: Client;
  taskQueue: string;
  world: World;
  log: Logger;
  metrics: Registry;
}

/** Enough to manage envs, which a worker does too when an automation names one. */
export interface Admin extends GatewayServices {
  access: Access;
  addresses: Addresses;
  workflows: WorkflowLink;
}

/** The parts of one running gateway. */
export interface GatewayContext extends Admin {
  envs: EnvCache;
  recorder: Recorder;
  barriers: Barriers;
  judges: Judges;
  writeTurns: WriteTurns;
}
