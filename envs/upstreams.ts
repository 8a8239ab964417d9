// An env's sites and servers, and what it asks of their drivers.

import { abilitiesOf } from '../api/card.ts';
import type { Env, Live } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import { causeOf } from '../lib/cause.ts';
import { Refusal } from '../lib/issues.ts';
import type { Driver, Site, SiteState } from '../upstreams/drivers/driver.ts';
import { driverFor } from '../upstreams/drivers/index.ts';
import { dataAddress } from '../upstreams/sharing.ts';
import { serverRoot } from '../upstreams/world.ts';
import type { Admin } from './admin.ts';
import { hasCopies, type Moves, releaseUnused } from './copies.ts';

export interface Backend {
  /** Its key under /svc/: a site's name, or `mcp-` and a server's. */
  name: string;
  upstream: Upstream;
}

export const backendsOf = ({ setup }: Env): Backend[] => [
  ...Object.entries(setup.websites).map(([name, upstream]) => ({ name, upstream })),
  ...Object.entries(setup.servers).map(([name, server]) => ({ name: `mcp-${name}`, upstream: serverRoot(server) })),
];

/** A site that is also an MCP server counts once. */
export const distinctBackends = (env: Env): Backend[] =>
  backendsOf(env).filter(
    ({ upstream }, index, all) => index === all.findIndex((other) => sameAddress(other.upstream, upstream)),
  );

export const sameAddress = (a: Upstream, b: Upstream): boolean => dataAddress(a) === dataAddress(b);

/** A rollout must leave the clock and the data of a shared upstream alone. */
export const isOwn = ({ setup }: Env, { name }: Backend): boolean => !setup.rollout?.shared.includes(name);

async function withDriver<T>(
  { db, bus, world }: Admin,
  env: Env,
  { upstream }: Backend,
  work: (driver: Driver, site: Site) => Promise<T>,
): Promise<T> {
  // A copy may not be there yet, or not any more.
  const { perRollout } = upstream;
  const reading = perRollout && !perRollout.copyId ? Promise.resolve(null) : world.card(upstream);
  const card = await (perRollout ? reading.catch(() => null) : reading);
  return work(driverFor(upstream, abilitiesOf(card)), { db, bus, world, env, upstream, card });
}

export const readState = (admin: Admin, env: Env, backend: Backend): Promise<SiteState> =>
  withDriver(admin, env, backend, (driver, site) => driver.readState(site));

export const syncClock = (admin: Admin, env: Env, backend: Backend): Promise<void> =>
  withDriver(admin, env, backend, async (driver, site) => {
    if (isOwn(env, backend)) await driver.syncClock(site, env.live.clock ? admin.addresses.clockUrl(env) : '');
  });

export interface Prepared {
  generations: Live['generations'];
  moves: Moves;
  unable: string[];
  failures: string[];
  /** For a caller that fails because of them. */
  status: number;
}

/** Gets the data ready for a run, at every upstream at once. */
export async function prepareData(
  admin: Admin,
  env: Env,
  how: 'provision' | 'restore',
  backends: Backend[] = distinctBackends(env),
): Promise<Prepared> {
  const prepared: Prepared = { generations: {}, moves: {}, unable: [], failures: [], status: 502 };
  const each = backends.map((backend) =>
    withDriver(admin, env, backend, async (driver, site) => {
      const copy = isOwn(env, backend) ? await driver[how](site) : undefined;
      if (!copy) prepared.unable.push(backend.name);
      else if (copy.generation !== undefined) prepared.generations[backend.name] = copy.generation;
      if (copy?.moved) prepared.moves[backend.name] = copy.moved;
    }).catch((error) => {
      const { name, upstream } = backend;
      const what = upstream.perRollout
        ? `${name} has no copy for this env`
        : `the data of ${name} could not be restored`;
      prepared.failures.push(`${what}: ${causeOf(error)}`);
      if (error instanceof Refusal) prepared.status = error.status;
    }),
  );
  await Promise.all(each);
  return prepared;
}

/** Frees a deleted env's copies of the data. */
export async function releaseData(admin: Admin, env: Env): Promise<void> {
  const { setup, live } = env;
  if (hasCopies(setup)) await releaseUnused(admin, env.ref);
  // Most envs' sites keep no copy for them, and one that is down is not waited for on that chance.
  const mayHaveCopy = ({ name, upstream }: Backend): unknown =>
    setup.rollout ?? (live.dataKey && (live.generations[name] || admin.world.knownCard(upstream)));
  const releases = distinctBackends(env)
    .filter((backend) => isOwn(env, backend) && !backend.upstream.perRollout && mayHaveCopy(backend))
    .map((backend) =>
      withDriver(admin, env, backend, (driver, site) => driver.release(site)).catch((error) => {
        throw new Error(`the data of ${backend.name} could not be released: ${causeOf(error)}`);
      }),
    );
  await Promise.all(releases);
}
