import type { Abilities, Card } from '../../api/card.ts';
import type { Env } from '../../api/env.ts';
import type { Upstream } from '../../api/env-document.ts';
import type { SiteReport } from '../../api/shapes.ts';
import type { World } from '../world.ts';

/** A site or server, as one env uses it. */
export interface Site {
  world: World;
  env: Env;
  upstream: Upstream;
  card: Card | null;
}

/** An env's data at an upstream. */
export interface Copy {
  /** Changes when the data is restored or lost. */
  generation?: string;
}

export type SiteState = SiteReport & Copy;

/** What one kind of upstream does for an env. A crash can cut any call off, so each must be safe to repeat. */
export interface Driver {
  matches(upstream: Upstream, abilities: Abilities | undefined): boolean;
  /** Whether no other env sees the data that this one has there. */
  hasOwnCopy(env: Env, abilities: Abilities | undefined): boolean;
  /** The path and query by which a request reaches the env's copy. */
  targetInCopy(site: Omit<Site, 'world'>, target: string): string;
  /** Gets the data ready for an env that is new to the upstream. */
  provision(site: Site): Promise<Copy | undefined>;
  /** Returns the data to its start. Undefined if the upstream cannot. */
  restore(site: Site): Promise<Copy | undefined>;
  readState(site: Site): Promise<SiteState>;
  /** Frees a deleted env's copy. */
  release(site: Site): Promise<void>;
  /** Points the upstream at the env's clock, or with an empty URL at real time. */
  syncClock(site: Site, clockUrl: string): Promise<void>;
}
