import { isIP } from 'node:net';
import type { Env } from '../api/env.ts';
import { DEFAULT_ENV } from '../api/env-document.ts';
import { Refusal } from '../lib/issues.ts';
import { notHidden } from './hidden.ts';

export interface SiteAddress {
  /** Only `website` traffic provokes triggers. */
  route: 'website' | 'svc';
  name: string;
  /** What was taken off the front of the path. Empty under a site's own host name. */
  prefix: string;
  /** The rest, query included. It may be empty, or start with `?`. */
  rest: string;
  /** It came to the gateway as its proxy, with the env's credentials. */
  isProxied?: boolean;
}

export interface Address {
  envId: string;
  /** The URL without `/envs/<id>`. */
  url: string;
  site?: SiteAddress;
}

export interface AddressOptions {
  /** As agents and people reach the gateway. */
  publicUrl?: string;
  /** As sites and MCP servers reach it, to read the clock. */
  internalUrl?: string;
  /** A site's own host name is `<app>--<env>.<hostSuffix>`. */
  hostSuffix?: string;
  /** More names that it answers to, and whose pages may call its tools. */
  allowHost?: string[];
}

const ROUTED = /^(\/envs\/([^/?]*))?(\/(website|svc)\/([^/?]*))?(?=[/?]|$)/;

const hostnameIn = (host: string): string =>
  URL.parse(host.includes('://') ? host : `http://${host}`)?.hostname ?? host;

/** Where envs and their sites are found, in both directions. */
export class Addresses {
  publicUrl = '';
  internalUrl = '';
  readonly hostSuffix: string;
  private readonly allowed: Set<string>;
  private lastKnown = '';

  constructor(private readonly options: AddressOptions) {
    this.hostSuffix = `.${options.hostSuffix ?? 'localhost'}`.toLowerCase();
    this.allowed = new Set(options.allowHost?.map(hostnameIn));
  }

  listeningAt(url: string): this {
    this.publicUrl = (this.options.publicUrl ?? url).replace(/\/+$/, '');
    this.internalUrl = (this.options.internalUrl ?? url).replace(/\/+$/, '');
    return this;
  }

  /** The gateway's own names are left out, since another port there is another origin. */
  isAllowedOrigin(origin: string): boolean {
    return this.allowed.has(hostnameIn(origin));
  }

  /** Any other name may be a stranger's, pointed at this machine so that the stranger's page can read the answers. */
  isKnownHost(host = ''): boolean {
    if (host === this.lastKnown || host === '') return true;
    const name = hostnameIn(host);
    const isLocal = isIP(name.replace(/^\[|\]$/g, '')) !== 0 || `.${name}`.endsWith('.localhost');
    const isOwn = name.endsWith(this.hostSuffix) || [this.publicUrl, this.internalUrl].map(hostnameIn).includes(name);
    if (!isLocal && !isOwn && !this.allowed.has(name)) return false;
    this.lastKnown = host;
    return true;
  }

  parse(url: string, host = ''): Address {
    if (url[0] !== '/') throw new Refusal('the request target must be a path, or an http:// address for the proxy');
    const hostname = host.includes('--') ? host.toLowerCase().replace(/:\d+$/, '') : '';
    if (hostname.endsWith(this.hostSuffix)) {
      const [name = '', ...envId] = hostname.slice(0, -this.hostSuffix.length).split('--');
      if (envId.length > 0)
        return { envId: envId.join('--'), url, site: { route: 'website', name, prefix: '', rest: url } };
    }
    const [prefix = '', envPrefix = '', envId = DEFAULT_ENV, , route, name = ''] = ROUTED.exec(url) ?? [];
    if (!route) return { envId, url: url.slice(envPrefix.length) };
    if (name.includes('%') && /%2f/i.test(name)) throw new Refusal("an encoded slash cannot be part of a site's name");
    return { envId, url, site: { route: route as SiteAddress['route'], name, prefix, rest: url.slice(prefix.length) } };
  }

  envUrl({ id }: Env, base = this.publicUrl): string {
    return id === DEFAULT_ENV ? base : `${base}/envs/${id}`;
  }

  clockUrl(env: Env): string {
    return `${this.envUrl(env, this.internalUrl)}/clock/time`;
  }

  /** Each site that is not hidden, under the env's prefix, and at the root of a host name of its own. */
  siteUrls(env: Env): { sites: Record<string, string>; hosts: Record<string, string> } {
    const { protocol, port } = new URL(this.publicUrl);
    const each = (url: (app: string) => string): Record<string, string> =>
      Object.fromEntries(Object.keys(notHidden(env.setup.websites)).map((app) => [app, url(app)]));
    return {
      sites: each((app) => `${this.envUrl(env)}/website/${app}/`),
      hosts: each((app) => `${protocol}//${app}--${env.id}${this.hostSuffix}${port && `:${port}`}/`),
    };
  }
}
