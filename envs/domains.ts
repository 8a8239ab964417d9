// The host names that an env's sites have for an agent that uses the gateway as its proxy.
import { extensionParams, WEBSITE_EXTENSION } from '../api/card.ts';
import type { Env } from '../api/env.ts';
import { DOMAIN_PATTERN, type Upstream } from '../api/env-document.ts';
import type { World } from '../upstreams/world.ts';
import { asAgentsSeeIt } from './hidden.ts';

/** Undefined while they depend on a card that has not been read. */
function domainsOf(world: World, site: Upstream): string[] | undefined {
  if (site.domains) return site.domains;
  const card = world.knownCard(site);
  if (card === undefined) return undefined;
  const named = extensionParams(card ?? world.formerCard(site), WEBSITE_EXTENSION)?.domains ?? [];
  return named.filter((domain) => DOMAIN_PATTERN.test(domain));
}

const shownSites = (env: Env): [string, Upstream][] => Object.entries(asAgentsSeeIt(env).setup.websites);

/** Reads the cards that may name domains. Gives the sites that could not be reached for theirs. */
export async function readDomains(world: World, env: Env): Promise<string[]> {
  const unread = (): [string, Upstream][] => shownSites(env).filter(([, site]) => !domainsOf(world, site));
  await Promise.allSettled(unread().map(([, site]) => world.card(site)));
  return unread().map(([name]) => name);
}

/** An exact name beats a wildcard, and a longer wildcard a shorter. Then an entry beats a card, and the first site a later. */
export function siteNamed(world: World, env: Env, host: string): string | undefined {
  let best: { name?: string; rank: number } = { rank: 0 };
  for (const [name, site] of shownSites(env)) {
    for (const domain of domainsOf(world, site) ?? []) {
      const fits = domain === host || (domain[0] === '*' && host.endsWith(domain.slice(1)));
      const rank = (domain === host ? 1000 : domain.length) + (site.domains ? 0.5 : 0);
      if (fits && rank > best.rank) best = { name, rank };
    }
  }
  return best.name;
}

/** By site, the address of its first name that leads to it. */
export function domainUrls(world: World, env: Env): Record<string, string> {
  const urls = shownSites(env).flatMap(([name, site]) => {
    const hosts = (domainsOf(world, site) ?? []).map((domain) => domain.replace('*', 'www'));
    const host = hosts.find((each) => siteNamed(world, env, each) === name);
    return host ? [[name, `https://${host}/`]] : [];
  });
  return Object.fromEntries(urls);
}
