import type { Abilities, Card } from '../../api/card.ts';
import type { Env } from '../../api/env.ts';
import type { CopyAddress, Upstream } from '../../api/env-document.ts';
import type { SiteReport } from '../../api/shapes.ts';
import type { Bus } from '../../store/bus.ts';
import type { Database } from '../../store/database.ts';
import type { Trouble } from '../../triggers/problems.ts';
import type { World } from '../world.ts';

/** A site or server, as one env uses it. */
export interface Site {
  db: Database;
  bus: Bus;
  world: World;
  env: Env;
  upstream: Upstream;
  card: Card | null;
}

/** An env's data at an upstream. */
export interface Copy {
  /** Changes when the data is restored or lost. */
  generation?: string;
  /** Set if the data is at a new address. */
  moved?: CopyAddress & { copyId: string };
}

export type SiteState = SiteReport & Pick<Copy, 'generation'> & { troubles?: Trouble[] };

export type Addressed = Pick<Site, 'env' | 'upstream' | 'card'>;

/** What one kind of upstream does for an env. A crash can cut any call off, so each must be safe to repeat. */
export interface Driver {
  matches(upstream: Upstream, abilities: Abilities | undefined): boolean;
  /** Whether no other env sees the data that this one has there. */
  hasOwnCopy(env: Env, abilities: Abilities | undefined, upstream: Upstream): boolean;
  /** The path and query by which a request reaches the env's copy. */
  targetInCopy(site: Addressed, target: string): string;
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
