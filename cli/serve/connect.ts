import type { Logger } from 'pino';
import { createWorld } from '../../upstreams/index.ts';
import type { World } from '../../upstreams/world.ts';
import { briefCauseOf, UserError } from '../errors.ts';
import { connectServices, type ServiceAddresses, type Services } from '../services.ts';
import type { Lifetime } from './lifetime.ts';

export type Connected = Services & { world: World };

/** Names the database without its password. */
function placeOf(url: string): string {
  if (!URL.canParse(url) || !/^postgres(ql)?:/.test(url)) return 'DATABASE_URL, which is not a postgres:// URL';
  const { host, pathname } = new URL(url);
  return host + pathname;
}

export async function connect(life: Lifetime, addresses: ServiceAddresses, log: Logger): Promise<Connected> {
  const services = await connectServices(addresses, log).catch((error) => {
    if (error instanceof UserError) throw error;
    const place = placeOf(addresses.database.url);
    throw new UserError(`Cannot use Postgres at ${place} (${briefCauseOf(error)}). Start it, or fix DATABASE_URL.`);
  });
  life.defer(services.close);
  const world = createWorld(services);
  life.defer(world.close);
  life.signal.throwIfAborted();
  return { ...services, world };
}
