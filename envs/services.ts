import type { Client } from '@temporalio/client';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import type { Bus } from '../store/bus.ts';
import type { Database } from '../store/database.ts';
import type { World } from '../upstreams/world.ts';

export interface GatewayServices {
  db: Database;
  bus: Bus;
  temporal: Client;
  taskQueue: string;
  world: World;
  log: Logger;
  metrics: Registry;
}
