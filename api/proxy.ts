// What a client needs to use the gateway as its proxy.
import type { EnvSummary } from './shapes.ts';

type Proxied = Pick<EnvSummary, 'proxy' | 'domains'>;

export interface PlaywrightOptions {
  proxy: EnvSummary['proxy'];
  ignoreHTTPSErrors: true;
  baseURL?: string;
}

/** For `browser.newContext`. Every connection ends at the gateway, so no other certificate is ever met. */
export const playwrightOptions = ({ proxy, domains }: Proxied): PlaywrightOptions => ({
  proxy,
  ignoreHTTPSErrors: true,
  baseURL: Object.values(domains)[0],
});

/** For `HTTPS_PROXY` and `HTTP_PROXY`. */
export const proxyUrl = ({ proxy: { server, username, password } }: Proxied): string =>
  server.replace('://', `://${username}:${password}@`);
