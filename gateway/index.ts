import { hostname } from 'node:os';
import type { Middleware } from 'koa';
import { Access } from '../envs/access.ts';
import { Addresses, type AddressOptions } from '../envs/addresses.ts';
import { type Envs, manageEnvs } from '../envs/index.ts';
import type { GatewayServices } from '../envs/services.ts';
import { WorkflowLink } from '../envs/workflow-link.ts';
import { type ListenOptions, listen } from '../lib/listener.ts';
import { SiteProxy } from '../lib/proxy.ts';
import { within } from '../lib/timing.ts';
import { controlRoutes, createListener } from './app.ts';
import { Barriers } from './barrier/barriers.ts';
import { type BUFFER_LIMITS, Recorder } from './barrier/recorder.ts';
import { Threads } from './barrier/threads.ts';
import { WriteQueue } from './barrier/write-queue.ts';
import { EnvCache } from './cache/cache.ts';
import type { GatewayContext } from './context.ts';
import { Authority } from './hosts/authority.ts';
import { openTunnel } from './hosts/proxy.ts';
import { openEnvRoutes } from './openenv/routes.ts';
import { type SESSION_LIMITS, Sessions } from './openenv/sessions.ts';
import { startSweeper } from './sweeper.ts';

export interface GatewayOptions extends ListenOptions, AddressOptions {
  token: string;
  /** The proxy's authority is derived from it. */
  secretKey: string;
  writeWaitMs?: number;
  /** Postgres is this process's child, so its restart does not mean that the gateway served without it. */
  diesWithPostgres?: boolean;
  bufferLimits?: typeof BUFFER_LIMITS;
  /** As `mount`, from the moment that the port opens. */
  mounted?: Middleware;
  openEnvLimits?: Partial<typeof SESSION_LIMITS>;
}

export interface Gateway {
  url: string;
  publicUrl: string;
  envs: Envs;
  /** Every route but the sites, for serving on another port. It always answers. */
  control: Middleware;
  /** Puts more routes in front of the gateway's own. They see to their own authentication. */
  mount(middleware: Middleware): void;
  /** Lets calls in flight end, and stores what they left. */
  stop(): Promise<void>;
}

const DRAIN_MS = 5000;

/** For a process with no gateway of its own. */
export const envsWithoutGateway = (
  services: GatewayServices,
  options: AddressOptions & { publicUrl: string; token: string },
): Envs =>
  manageEnvs({
    ...services,
    access: new Access(options.token),
    addresses: new Addresses(options).listeningAt(options.publicUrl),
    workflows: new WorkflowLink(services),
  });

export async function startGateway(services: GatewayServices, options: GatewayOptions): Promise<Gateway> {
  const workflows = new WorkflowLink(services);
  const envs = new EnvCache(services, options.diesWithPostgres ?? false);
  const recorder = new Recorder(services, envs, workflows, options.bufferLimits);
  const barriers = new Barriers(services, workflows);
  const gateway: GatewayContext = {
    ...services,
    workflows,
    envs,
    recorder,
    barriers,
    access: new Access(options.token),
    addresses: new Addresses(options),
    authority: new Authority(services.db, options.secretKey),
    threads: new Threads(),
    writeQueue: new WriteQueue(services, recorder, barriers, options.writeWaitMs),
  };
  const proxy = new SiteProxy();
  let mounted: Middleware = options.mounted ?? ((_, next) => next());
  const control = controlRoutes(gateway, (ctx, next) => mounted(ctx, next));
  const sessions = new Sessions(gateway, options.openEnvLimits);
  const onRequest = createListener(gateway, proxy, control, openEnvRoutes(gateway, sessions));

  await envs.start();
  const listener = await listen(options, onRequest, { takesWebSockets: true, onConnect: openTunnel(gateway) }).catch(
    async (error) => {
      await envs.stop(true);
      throw error;
    },
  );
  gateway.addresses.listeningAt(listener.url);
  sessions.gatewayUrl = listener.url;
  envs.place = `${hostname()} ${listener.url}`;
  await envs.sync().catch(() => {});
  const stopSweeper = startSweeper(gateway);

  return {
    url: listener.url,
    publicUrl: gateway.addresses.publicUrl,
    envs: manageEnvs(gateway),
    control,
    mount(middleware) {
      const earlier = mounted;
      mounted = (ctx, next) => earlier(ctx, () => middleware(ctx, next));
    },
    async stop() {
      stopSweeper();
      await within(DRAIN_MS, sessions.stop());
      envs.changes.emit(EnvCache.STOPPING);
      await envs.handOver();
      await listener.close(DRAIN_MS);
      proxy.close();
      const storedEverything = (await gateway.recorder.drain(DRAIN_MS)) && !envs.hasOpenCalls;
      await within(
        DRAIN_MS,
        envs.stop(storedEverything).catch(() => {}),
      );
      await within(DRAIN_MS, workflows.stop());
      await gateway.threads.close();
    },
  };
}
