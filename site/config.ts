import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Middleware } from 'koa';
import type { Schemas } from './collections/baseline.ts';
import type { Store } from './collections/store.ts';
import { isObject, type JsonObject, parseJson } from './json.ts';

export type ReadyCheck<S extends Schemas = Schemas> = (context: { store: Store<S> }) => unknown;

export interface SiteOptions<S extends Schemas = Schemas> {
  name: string;
  /** The host names it stands in for, such as `shop.test` or `*.shop.test`. */
  domains?: string[];
  /** The folder of built pages. */
  static?: string | URL;
  /** The health path, `/api/health` by default. */
  health?: string;
  /** The seed file. */
  data?: string | URL;
  /** Shifts `Date` in pages to universe time. */
  clockPatch?: boolean;
  /** Each collection's record schema. It types the store, and checks loads and writes. */
  collections?: S;
  /** The site is ready when each of these returns something truthy. */
  ready?: Record<string, ReadyCheck<NoInfer<S>>>;
  /** Koa middleware for requests that no route or file answers. */
  mount?: Middleware;
}

/** What a deploy decides. Each has its environment variable, which applies unless it is passed to `listen`. */
export interface Deployment {
  port: number;
  host: string;
  /** Replaces the site's own name. */
  name?: string;
  dataDir?: string;
  controlToken?: string;
  roleKey?: string;
  sessionSecret?: string;
  settings: JsonObject;
}

export function deploymentFrom(env: NodeJS.ProcessEnv): Deployment {
  const port = Number(env.PORT || 8000);
  if (!Number.isInteger(port) || port < 0 || port > 65535) throw new Error(`PORT is not a port number: ${env.PORT}`);
  const settings = parseJson(env.AGENTENV_WEBSITE_SETTINGS || '{}', 'AGENTENV_WEBSITE_SETTINGS');
  if (!isObject(settings)) throw new Error('AGENTENV_WEBSITE_SETTINGS must be a JSON object');
  return {
    port,
    host: env.HOST || '127.0.0.1',
    name: env.ENVIRONMENT_NAME,
    dataDir: env.WEBSITE_DATA_DIR,
    controlToken: env.AGENTENV_CONTROL_TOKEN,
    roleKey: env.WEBSITE_ROLE_KEY,
    sessionSecret: env.WEBSITE_SESSION_SECRET,
    settings,
  };
}

export const filePath = (given: string | URL): string => (given instanceof URL ? fileURLToPath(given) : resolve(given));
