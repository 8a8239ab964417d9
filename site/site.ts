import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createCallRoute } from './api/call.ts';
import { type Api, createApi, type Route } from './api/route.ts';
import { toolsOf } from './api/tools.ts';
import type { Schemas } from './collections/baseline.ts';
import { Universes } from './collections/universes.ts';
import { type Deployment, deploymentFrom, filePath, type SiteOptions } from './config.ts';
import { createApp } from './http/app.ts';
import { Sessions } from './http/sessions.ts';
import { isReserved, MCP_PATH, SESSION_PATH, STATE_PATH } from './paths.ts';

export interface RunningSite {
  url: string;
  close(): Promise<void>;
}

export interface Site<S extends Schemas = Schemas> {
  api: Api<S>;
  listen(overrides?: Partial<Deployment>): Promise<RunningSite>;
}

const DOMAIN = /^(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*$/;
// Longer than a proxy keeps an idle connection, or it would send requests on one that is closing.
const KEEP_ALIVE_MS = 125_000;

function checkOptions({ name, domains = [] }: SiteOptions, healthPath: string): void {
  if (!name) throw new Error('A site needs a name');
  const badDomain = domains.find((domain) => !DOMAIN.test(domain));
  if (badDomain !== undefined)
    throw new Error(`"${badDomain}" is not a domain: write a lower-case host, as in shop.test`);
  const taken = ['/', MCP_PATH, SESSION_PATH, STATE_PATH].includes(healthPath) || isReserved(healthPath);
  if (taken || !healthPath.startsWith('/')) throw new Error(`"${healthPath}" can't be the health path`);
}

export function createSite<S extends Schemas = Schemas>(given: SiteOptions<S>): Site<S> {
  const options = given as unknown as SiteOptions;
  const healthPath = options.health ?? '/api/health';
  const schemas = options.collections ?? {};
  const routes: Route[] = [];
  checkOptions(options, healthPath);

  async function listen(overrides: Partial<Deployment> = {}): Promise<RunningSite> {
    Object.freeze(routes);
    const deployment = { ...deploymentFrom(process.env), ...overrides };
    const name = deployment.name || options.name;
    const seedFile = options.data && filePath(options.data);
    const universes = new Universes({ seedFile, dataDir: deployment.dataDir, schemas });
    const app = await createApp({
      name,
      healthPath,
      options,
      deployment,
      routes,
      tools: toolsOf(routes),
      universes,
      sessions: new Sessions(name, deployment.sessionSecret || randomBytes(32).toString('hex')),
      callRoute: createCallRoute(schemas, deployment.settings),
    });
    const server = app.listen(deployment.port, deployment.host);
    server.keepAliveTimeout = KEEP_ALIVE_MS;
    await once(server, 'listening');
    const { address, family, port } = server.address() as AddressInfo;
    return {
      url: `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`,
      close: async () => {
        server.close().closeAllConnections();
        await once(server, 'close');
        universes.flush();
      },
    };
  }

  return { api: createApi(routes, healthPath), listen };
}
