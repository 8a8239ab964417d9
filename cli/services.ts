import { Client, Connection, isRetryableError, makeGrpcRetryInterceptor } from '@temporalio/client';
import { type ClientConnectConfig, loadClientConnectConfig } from '@temporalio/envconfig';
import type { Logger } from 'pino';
import { Registry } from 'prom-client';
import type { GatewayServices } from '../envs/services.ts';
import { openBus } from '../store/bus.ts';
import { type DatabaseAddress, openDatabase, readTaskQueue } from '../store/database.ts';
import { dataConverter } from './payload-codec.ts';

/** What gateways and workers share. Each part takes only the members it needs. */
export interface Services extends Omit<GatewayServices, 'world'> {
  temporalConfig: ClientConnectConfig;
  close(): Promise<void>;
}

export interface ServiceAddresses {
  database: DatabaseAddress;
  /** Set for the embedded server; otherwise Temporal's own variables say where it is. */
  temporal?: string;
}

const UNAVAILABLE = 14;

/**
 * The SDK waits over a second after "workflow is closing", which every continue-as-new can cause, and keeps trying an
 * unreachable server for half a minute. Our callers have their own answer to an outage.
 */
const retryWhileBusy = makeGrpcRetryInterceptor({
  retryableDecider: (attempt, status) => isRetryableError(status) && attempt < (status.code === UNAVAILABLE ? 2 : 15),
  delayFunction: (attempt) => Math.min(1.7 ** attempt, 500),
});

export async function connectServices(addresses: ServiceAddresses, log: Logger): Promise<Services> {
  const temporalConfig: ClientConnectConfig = addresses.temporal
    ? { connectionOptions: { address: addresses.temporal } }
    : loadClientConnectConfig();
  const db = await openDatabase(addresses.database, log);
  const bus = openBus(db, addresses.database);
  // Lazy, so that a gateway can start and accept work while Temporal is down.
  const connection = Connection.lazy({
    ...temporalConfig.connectionOptions,
    interceptors: [retryWhileBusy],
    channelArgs: {
      'grpc.initial_reconnect_backoff_ms': 100,
      'grpc.max_reconnect_backoff_ms': 1000,
      'grpc.enable_channelz': 0,
    },
  });
  return {
    db,
    bus,
    temporal: new Client({ connection, namespace: temporalConfig.namespace, dataConverter }),
    temporalConfig,
    taskQueue: await readTaskQueue(db),
    log,
    metrics: new Registry(),
    async close() {
      await Promise.all([bus.close(), connection.close()]);
      await db.end();
    },
  };
}
