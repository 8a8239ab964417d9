// What follows when an env's upstreams change.
import type { Env, Live, Setup } from '../api/env.ts';
import { Refusal } from '../lib/issues.ts';
import type { Queryable } from '../store/database.ts';
import { changeRollouts } from '../store/envs/envs.ts';
import { meansTheSame } from '../triggers/notes.ts';
import type { Admin } from './admin.ts';
import { atCopyOf, mapUpstreams, withMoves } from './copies.ts';
import { type Backend, backendsOf, distinctBackends, prepareData, sameAddress } from './upstreams.ts';

/**
 * Gets ready the upstreams that are new to an env, and the copies that it has lost. One that it had already keeps its
 * generation, or a restart would hide that it lost its data.
 */
export async function prepareUpstreams(
  admin: Admin,
  before: Env,
  wanted: Setup,
): Promise<{ setup: Setup; generations: Live['generations'] }> {
  const setup = mapUpstreams(wanted, (upstream, kind, name) => {
    const old = before.setup[kind][name];
    return old && sameAddress(old, upstream) ? atCopyOf(upstream, old) : upstream;
  });
  const env = { ...before, setup };
  const stays = ({ name, upstream }: Backend): boolean =>
    Boolean(before.live.generations[name]) &&
    backendsOf(before).some((old) => old.name === name && sameAddress(old.upstream, upstream));
  const backends = distinctBackends(env);
  const [copied, others] = [
    backends.filter(({ upstream }) => upstream.perRollout),
    backends.filter((backend) => !backend.upstream.perRollout && !stays(backend)),
  ];
  // Another program may have the address by now.
  await Promise.allSettled(others.map(({ upstream }) => admin.world.card(upstream, true)));
  // An upstream that is down is no reason to refuse a document, but a copy that will not start is.
  const [copies, rest] = await Promise.all([
    prepareData(admin, env, 'provision', copied),
    prepareData(admin, env, 'provision', others),
  ]);
  if (copies.failures.length > 0) throw new Refusal(copies.failures.join('; '), { status: copies.status });
  const kept = backends.filter(stays).map(({ name }) => [name, before.live.generations[name]]);
  const generations = { ...rest.generations, ...copies.generations, ...Object.fromEntries(kept) };
  return { setup: withMoves(setup, copies.moves), generations };
}

/** Rollouts follow their parent's upstreams to a new address or token, in the same commit. They keep their own copies. */
export async function moveRollouts(tx: Queryable, before: Env, after: Setup): Promise<void> {
  if (before.setup.rollout || meansTheSame(backendsOf(before), backendsOf({ ...before, setup: after }))) return;
  await changeRollouts(tx, before.ref, (setup) =>
    mapUpstreams(setup, (own, kind, name) => {
      const next = after[kind][name];
      if (own.perRollout && !own.perRollout.isShared)
        return next?.perRollout && !next.perRollout.isShared ? atCopyOf(next, own) : own;
      const follows =
        next && (!next.perRollout || next.perRollout.isShared) && meansTheSame(own, before.setup[kind][name]);
      return follows ? next : own;
    }),
  );
}
