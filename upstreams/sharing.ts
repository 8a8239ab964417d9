// Which data an env has to itself, and which other envs may write too.

import { LRUCache } from 'lru-cache';
import { type Abilities, abilitiesOf, type Card } from '../api/card.ts';
import type { Env } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import { driverFor } from './drivers/index.ts';
import { serverRoot } from './world.ts';

const addresses = new LRUCache<string, string>({
  max: 10_000,
  memoMethod: (url) =>
    serverRoot({ url })
      .url.replace(/\/$/, '')
      .replace(/\/\/(localhost|\[::1\]|0\.0\.0\.0)(?=[:/]|$)/i, '//127.0.0.1'),
});

/** One spelling for an upstream, be it listed as a site or as a server. All copies of one entry have the same. */
export const dataAddress = ({ url, perRollout }: Upstream): string => perRollout?.pool ?? addresses.memo(url);

export const hasOwnCopy = (env: Env, upstream: Upstream, abilities: Abilities | undefined): boolean =>
  driverFor(upstream, abilities).hasOwnCopy(env, abilities, upstream);

/** A reset gives the env a new process there, which no earlier write can reach. */
export const isReplacedOnReset = ({ perRollout }: Upstream): boolean => perRollout?.isShared === false;

export const targetInCopy = (env: Env, upstream: Upstream, card: Card | null | undefined, target: string): string =>
  driverFor(upstream, abilitiesOf(card)).targetInCopy({ env, upstream, card: card ?? null }, target);
