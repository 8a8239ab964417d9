import { hash, randomBytes } from 'node:crypto';
import { type Env, type RolloutSetup, startingClock, startingRules } from '../api/env.ts';
import type { RolloutRequest, Upstream } from '../api/env-document.ts';
import { causeOf } from '../lib/cause.ts';
import { Refusal, suggestion } from '../lib/issues.ts';
import { createEnv, findRollout, readEnv, readTriggers, unknownEnv } from '../store/envs/envs.ts';
import { type Start, saveStart } from '../store/envs/tasks.ts';
import { isExecutorRole } from '../triggers/config.ts';
import { parseDuration, SECOND } from '../triggers/time/instants.ts';
import { NO_COPY_URL } from '../upstreams/copies.ts';
import type { Admin } from './admin.ts';
import { announce, withKeys } from './change.ts';
import { announceClock } from './clock.ts';
import { atCopyOf, mapUpstreams, withMoves } from './copies.ts';
import { blankEnv } from './declare.ts';
import { withReservation } from './removal.ts';
import { openingEntries } from './reset.ts';
import { keepsCopyFor, leftoverEntries } from './sharing.ts';
import { loadData, startFor, withOwnTriggers } from './starts.ts';
import { backendsOf, prepareData, sameAddress } from './upstreams.ts';

const DEFAULT_TTL_SECONDS = 3600;
const MAX_TTL_SECONDS = 365 * 86_400;

function upstreamsFor(kind: 'websites' | 'servers', { setup }: Env, request: RolloutRequest): Record<string, Upstream> {
  const own = Object.entries(request[kind] ?? {}).map(([name, address]) => {
    if (!Object.hasOwn(setup[kind], name)) {
      throw new Refusal(`${kind}.${name} is not in the env${suggestion(name, Object.keys(setup[kind]))}`);
    }
    const given = typeof address === 'string' ? { url: address } : address;
    return [name, { ...setup[kind][name], rolloutParam: undefined, perRollout: undefined, ...given }];
  });
  return { ...setup[kind], ...Object.fromEntries(own) };
}

/** Until it has its own, a rollout must have no way to its parent's copy. */
const withoutCopy = (upstream: Upstream): Upstream =>
  upstream.perRollout?.isShared ? upstream : atCopyOf(upstream, { url: NO_COPY_URL });

const withoutLimit = ({ perRollout, ...upstream }: Upstream): Upstream => ({
  ...upstream,
  perRollout: perRollout && { ...perRollout, max: Number.MAX_SAFE_INTEGER },
});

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

export async function makeRollout(
  admin: Admin,
  parent: Env,
  request: RolloutRequest,
  start: Start | undefined,
  creationKey?: string,
): Promise<Env> {
  const { db } = admin;
  const earlier = creationKey && (await findRollout(db, parent.ref, creationKey));
  if (earlier) return earlier;

  const { role, task } = request;
  const rollout: RolloutSetup = {
    parent: parent.id,
    role,
    ttlSeconds: ttlOf(request),
    shared: [],
    task,
    hasStart: start && true,
  };
  // A task may expect calls, or forbid them.
  const record = start?.task ? parent.setup.record || true : parent.setup.record;
  const [websites, servers] = [upstreamsFor('websites', parent, request), upstreamsFor('servers', parent, request)];
  const setup = mapUpstreams({ ...parent.setup, websites, servers, rollout, record }, (upstream) =>
    withoutCopy(start?.passesCopyLimit ? withoutLimit(upstream) : upstream),
  );
  const blank = blankEnv(`r${randomBytes(16).toString('hex')}`);
  const { config, concurrentFires, dataKey } = parent.live;
  const env: Env = { ...blank, setup, live: { ...blank.live, config, concurrentFires, dataKey } };
  rollout.shared = await sharedUpstreams(admin, env, parent);

  const created = await withReservation(admin, env, async () => {
    const [{ generations, moves, failures, status }, leftovers, inherited] = await Promise.all([
      prepareData(admin, env, 'provision'),
      leftoverEntries(admin, env),
      readTriggers(db, parent.ref),
      start && saveStart(db, env.ref, start),
    ]);
    if (failures.length > 0) throw new Refusal(failures.join('; '), { status });
    const moved = withMoves(setup, moves);
    const triggers = await withOwnTriggers(admin, parent, inherited, start?.triggers ?? []);
    Object.assign(generations, await loadData(admin, { ...env, setup: moved }, start?.data ?? {}));
    const starting = { ...env.live, clock: startingClock(setup), rules: startingRules(setup), generations };
    const { live, add } = withKeys(starting, triggers);
    const entries = [...openingEntries(live, add), ...leftovers];
    return createEnv(db, env, { setup: moved, live, add, entries }, { parent, creationKey });
  });
  if (!created) {
    // A copy of this request got there first, or the parent has changed.
    const current = await readEnv(db, parent.ref);
    if (!current) throw unknownEnv(parent.id);
    return makeRollout(admin, current, request, start, creationKey);
  }
  admin.workflows.expectRollout(env.ref, parent.id);
  // With no clock nothing is due, so its workflow starts with its first detection, or at a sweep a second from now.
  await (created.env.live.clock ? announceClock(admin, created) : announce(admin, { env: created.env }));
  return created.env;
}

/** A copy of an env as it was declared, with every trigger that it has now armed. */
export async function createRollout(
  admin: Admin,
  parent: Env,
  request: RolloutRequest,
  idempotencyKey?: string,
): Promise<Env> {
  if (parent.setup.rollout)
    throw new Refusal(`'${parent.id}' is a rollout itself; ask its parent, '${parent.setup.rollout.parent}'`);
  if (request.role !== undefined && isExecutorRole(parent.live.config, request.role))
    throw new Refusal(
      `role must not be an executor's, as '${request.role}' is: its changes would count as the world's`,
    );
  const creationKey = idempotencyKey && hash('sha256', idempotencyKey);
  return makeRollout(admin, parent, request, await startFor(admin, parent, request), creationKey || undefined);
}
