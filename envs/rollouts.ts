import { hash, randomBytes } from 'node:crypto';
import { type Env, type Setup, startingClock, startingRules } from '../api/env.ts';
import type { RolloutRequest, Upstream } from '../api/env-document.ts';
import { causeOf } from '../lib/cause.ts';
import { Refusal, suggestion } from '../lib/issues.ts';
import { createEnv, findRollout, readEnv, readTriggers, unknownEnv } from '../store/envs/envs.ts';
import { isExecutorRole } from '../triggers/config.ts';
import { parseDuration, SECOND } from '../triggers/time/instants.ts';
import type { Admin } from './admin.ts';
import { announce, withKeys } from './change.ts';
import { announceClock } from './clock.ts';
import { blankEnv } from './declare.ts';
import { withReservation } from './removal.ts';
import { openingEntries } from './reset.ts';
import { keepsCopyFor, leftoverEntries } from './sharing.ts';
import { backendsOf, prepareData, sameAddress } from './upstreams.ts';

const DEFAULT_TTL_SECONDS = 3600;
const MAX_TTL_SECONDS = 365 * 86_400;

function upstreamsFor(kind: 'websites' | 'servers', { setup }: Env, request: RolloutRequest): Record<string, Upstream> {
  const own = Object.entries(request[kind] ?? {}).map(([name, address]) => {
    if (!Object.hasOwn(setup[kind], name)) {
      throw new Refusal(`${kind}.${name} is not in the env${suggestion(name, Object.keys(setup[kind]))}`);
    }
    const given = typeof address === 'string' ? { url: address } : address;
    return [name, { ...setup[kind][name], rolloutParam: undefined, ...given }];
  });
  return { ...setup[kind], ...Object.fromEntries(own) };
}

async function sharedUpstreams(admin: Admin, rollout: Env, parent: Env): Promise<string[]> {
  const checks = backendsOf(rollout).map(async (backend) => {
    if (!backendsOf(parent).some((other) => sameAddress(other.upstream, backend.upstream))) return [];
    const isApart = await keepsCopyFor(admin, rollout, backend, parent).catch((error) => {
      throw new Refusal(`${backend.name} could not be reached: ${causeOf(error)}`, { status: 502 });
    });
    return isApart ? [] : [backend.name];
  });
  return (await Promise.all(checks)).flat();
}

function ttlOf({ ttl = DEFAULT_TTL_SECONDS }: RolloutRequest): number {
  const seconds = typeof ttl === 'number' ? ttl : parseDuration(ttl) / SECOND;
  if (seconds > MAX_TTL_SECONDS) throw new Refusal('ttl must be at most 365 days');
  return seconds;
}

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
  if (request.role !== undefined && isExecutorRole(parent.live.config, request.role))
    throw new Refusal(
      `role must not be an executor's, as '${request.role}' is: its changes would count as the world's`,
    );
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
  const blank = blankEnv(`r${randomBytes(16).toString('hex')}`);
  const { config, concurrentFires, dataKey } = parent.live;
  const env: Env = { ...blank, setup, live: { ...blank.live, config, concurrentFires, dataKey } };
  rollout.shared = await sharedUpstreams(admin, env, parent);

  const created = await withReservation(admin, env, async () => {
    const [{ generations, failures }, leftovers, triggers] = await Promise.all([
      prepareData(admin, env, 'provision'),
      leftoverEntries(admin, env),
      readTriggers(db, parent.ref),
    ]);
    if (failures.length > 0) throw new Refusal(failures.join('; '), { status: 502 });
    const starting = { ...env.live, clock: startingClock(setup), rules: startingRules(setup), generations };
    const { live, add } = withKeys(starting, triggers);
    const entries = [...openingEntries(live, add), ...leftovers];
    return createEnv(db, env, { live, add, entries }, { parent, creationKey: creationKey || undefined });
  });
  if (!created) {
    // A copy of this request got there first, or the parent has changed.
    const current = await readEnv(db, parent.ref);
    if (!current) throw unknownEnv(parent.id);
    return createRollout(admin, current, request, idempotencyKey);
  }
  await (created.env.live.clock ? announceClock : announce)(admin, created);
  return created.env;
}
