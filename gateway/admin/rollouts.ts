import { hash, randomBytes } from 'node:crypto';
import { createEnv, findRollout, readTriggers } from '../../store/envs/envs.ts';
import { causeOf } from '../../triggers/cause.ts';
import { type Env, type Setup, startingClock, startingRules } from '../../triggers/env.ts';
import { Refusal, suggestion } from '../../triggers/issues.ts';
import type { RolloutRequest, Upstream } from '../../triggers/schema/env.ts';
import { parseDuration, SECOND } from '../../triggers/time/instants.ts';
import type { Admin } from '../context.ts';
import { announce, withKeys } from './change.ts';
import { announceClock } from './clock.ts';
import { blankEnv } from './declare.ts';
import { openingEntries, restoreAll } from './reset.ts';
import { backendsOf, distinctBackends, keepsRollouts, release, sameAddress } from './upstreams.ts';

const DEFAULT_TTL_SECONDS = 3600;
const MAX_TTL_SECONDS = 365 * 86_400;

function upstreamsFor(kind: 'websites' | 'servers', { setup }: Env, request: RolloutRequest): Record<string, Upstream> {
  const own = Object.entries(request[kind] ?? {}).map(([name, address]) => {
    if (!Object.hasOwn(setup[kind], name)) {
      throw new Refusal(`${kind}.${name} is not in the env${suggestion(name, Object.keys(setup[kind]))}`);
    }
    return [
      name,
      { ...setup[kind][name], rolloutParam: undefined, ...(typeof address === 'string' ? { url: address } : address) },
    ];
  });
  return { ...setup[kind], ...Object.fromEntries(own) };
}

async function sharedUpstreams({ world }: Admin, rollout: Env, parent: Env): Promise<string[]> {
  const { servers } = await world.catalog(rollout);
  const isolating = servers.filter(({ abilities }) => abilities.rollouts).map(({ name }) => `mcp-${name}`);
  const checks = backendsOf(rollout).map(async ({ name, upstream }) => {
    const isParents = backendsOf(parent).some((other) => sameAddress(other.upstream, upstream));
    if (!isParents || upstream.rolloutParam || isolating.includes(name)) return [];
    const card = await world.card(upstream).catch((error) => {
      throw new Refusal(`${name} could not be reached: ${causeOf(error)}`, { status: 502 });
    });
    return keepsRollouts(card) ? [] : [name];
  });
  return (await Promise.all(checks)).flat();
}

function ttlOf({ ttl = DEFAULT_TTL_SECONDS }: RolloutRequest): number {
  const seconds = typeof ttl === 'number' ? ttl : parseDuration(ttl) / SECOND;
  if (seconds > MAX_TTL_SECONDS) throw new Refusal('ttl must be at most 365 days');
  return seconds;
}

const releaseAll = (admin: Admin, env: Env): Promise<unknown> =>
  Promise.allSettled(distinctBackends(env).map((backend) => release(admin, env, backend)));

/** A copy of an env as it was declared, with every trigger that it has now armed. */
export async function createRollout(
  admin: Admin,
  parent: Env,
  request: RolloutRequest,
  idempotencyKey?: string,
): Promise<Env> {
  const { db } = admin;
  if (parent.setup.rollout)
    throw new Refusal(`'${parent.id}' is a rollout itself; ask its parent, '${parent.setup.rollout.parent}'`);
  const creationKey = idempotencyKey && hash('sha256', idempotencyKey);
  const earlier = creationKey && (await findRollout(db, parent.ref, creationKey));
  if (earlier) return earlier;

  const rollout = { parent: parent.id, role: request.role, ttlSeconds: ttlOf(request), shared: [] as string[] };
  const setup: Setup = {
    ...parent.setup,
    websites: upstreamsFor('websites', parent, request),
    servers: upstreamsFor('servers', parent, request),
    rollout,
  };
  const env = { ...blankEnv(`r${randomBytes(16).toString('hex')}`), setup };
  rollout.shared = await sharedUpstreams(admin, env, parent);
  const [{ generations, failures }, triggers] = await Promise.all([
    restoreAll(admin, env),
    readTriggers(db, parent.ref),
  ]);
  if (failures.length > 0) {
    await releaseAll(admin, env);
    throw new Refusal(failures.join('; '), { status: 502 });
  }

  const { config, concurrentFires } = parent.live;
  const starting = { config, concurrentFires, clock: startingClock(setup), rules: startingRules(setup), generations };
  const { live, add } = withKeys({ ...env.live, ...starting }, triggers);
  const opening = { live, add, entries: openingEntries(live, add) };
  const created = await createEnv(db, env, opening, { parent: parent.ref, creationKey: creationKey || undefined });
  if (!created) {
    // A copy of this request got there first.
    await releaseAll(admin, env);
    return createRollout(admin, parent, request, idempotencyKey);
  }
  await (live.clock ? announceClock : announce)(admin, created);
  return created.env;
}
