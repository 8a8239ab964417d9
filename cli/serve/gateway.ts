import type { RequestListener } from 'node:http';
import { setFlagsFromString } from 'node:v8';
import Koa from 'koa';
import { consoleApp } from '../../console/server.ts';
import { type Gateway, startGateway } from '../../gateway/index.ts';
import { type Listener, listen } from '../../lib/listener.ts';
import { startWebhooks, type Webhooks } from '../../webhooks/index.ts';
import type { Config } from '../config/load.ts';
import type { Connected } from './connect.ts';
import type { Lifetime } from './lifetime.ts';
import { DEFAULT_CONSOLE_PORT, type GatewayFlags } from './options.ts';
import { listenError } from './ports.ts';
import { secretKey } from './secrets.ts';

export interface FrontOptions extends GatewayFlags {
  token: string;
  config?: Config;
  diesWithPostgres?: boolean;
}

/** Everything that a gateway process serves. */
export interface Front {
  /** The one that is in force. */
  config?: Config;
  gateway: Gateway;
  webhooks: Webhooks;
  webhookUrl?: string;
  consoleUrl: string;
  signInPath: string;
  /** Lets /healthz answer for itself, once the config is in force. */
  markReady(): void;
  stop(): Promise<void>;
}

const DRAIN_MS = 5000;

const listenAt = (host: string, port: number, flag: string, callback: RequestListener): Promise<Listener> =>
  listen({ host, port }, callback).catch((error) => {
    throw listenError(error, host, port, flag);
  });

function listenForConsole(
  { consoleHost: host, consolePort }: GatewayFlags,
  callback: RequestListener,
): Promise<Listener> {
  const at = (port: number): Promise<Listener> => listenAt(host, port, '--console-port', callback);
  return consolePort === undefined ? at(DEFAULT_CONSOLE_PORT).catch(() => at(0)) : at(consolePort);
}

export async function runFront(life: Lifetime, services: Connected, options: FrontOptions): Promise<Front> {
  // V8 counts relayed buffers against the heap's growth. After a quiet spell it allows so little that each 64 MB
  // costs a full collection, and a large body takes three times the CPU.
  setFlagsFromString('--heap-growing-percent=200');
  const { host, port, webhookPort, token, temporalUi } = options;
  const front = { config: options.config };
  let isReady = false;
  let webhookUrl = options.webhookUrl;
  let stopping: Promise<unknown> | undefined;
  const ports: (() => Promise<void>)[] = [];

  const key = await secretKey(services.db, options, options.config);
  // First, so that no sender finds the gateway's port open and its address missing.
  const webhooks = await startWebhooks({
    ...services,
    ...options,
    secretKey: key,
    agents: () => front.config?.agents ?? {},
    receivers: () => front.config?.settings.receivers ?? {},
    publicUrl: () => webhookUrl ?? gateway.publicUrl,
    envs: {
      exists: (id) => gateway.envs.exists(id),
      taskIds: (id, names) => gateway.envs.taskIds(id, names),
      sampleRollout: (id, task) => gateway.envs.sampleRollout(id, task),
    },
  });
  const stop = async (): Promise<void> => {
    stopping ??= Promise.all(ports.map((close) => close())).finally(webhooks.stop);
    await stopping;
  };
  life.defer(stop);

  const mounted: Koa.Middleware = async (ctx, next) => {
    // The port opens a moment before the gateway has started.
    await starting;
    if (isReady || ctx.path !== '/healthz') return webhooks.middleware(ctx, next);
    ctx.status = 503;
    ctx.body = { ok: false, starting: true };
  };
  const starting: Promise<Gateway> = startGateway(services, { ...options, secretKey: key, mounted }).catch((error) => {
    throw listenError(error, host, port, '--port');
  });
  const gateway = await starting;
  ports.push(gateway.stop);

  if (webhookPort !== undefined) {
    const app = new Koa().use(webhooks.publicMiddleware);
    // Koa would only report senders that left.
    app.silent = true;
    const listener = await listenAt(host, webhookPort, '--webhook-port', app.callback());
    ports.push(() => listener.close(DRAIN_MS));
    webhookUrl ??= listener.url;
  }

  const { namespace } = services.temporal.options;
  const { callback, signInPath } = consoleApp({ api: gateway.control, token, temporalUi, namespace });
  const consoleListener = await listenForConsole(options, callback);
  ports.push(() => consoleListener.close(0));

  const markReady = (): void => {
    isReady = true;
  };
  const consoleUrl = consoleListener.url;
  return Object.assign(front, { gateway, webhooks, webhookUrl, consoleUrl, signInPath, markReady, stop });
}
