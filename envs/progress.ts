// How far an env has got, as Postgres knows it.

import type { Env } from '../api/env.ts';
import type { TriggerRow } from '../api/shapes.ts';
import { isNoteKey } from '../lib/issues.ts';
import type { Queryable } from '../store/database.ts';
import { unknownEnv } from '../store/envs/envs.ts';
import { databaseTime, type GatewayWork, readGatewayWork } from '../store/envs/gateways.ts';
import { type Head, readHead, readStoredTriggers, type StoredTrigger } from '../store/envs/logs.ts';
import { FLUSH_WANTED, GATEWAY_SYNCED, progressTopic, waitFor } from '../store/envs/topics.ts';
import { armed } from '../triggers/engine/state.ts';
import { progressOf } from '../triggers/engine/views.ts';
import type { TriggerProgress } from '../triggers/shapes.ts';
import { formatInstant } from '../triggers/time/instants.ts';
import type { Admin } from './admin.ts';

const CATCH_UP_MS = 2000;
const UNSEEN = progressOf(armed({ key: 0, id: '', type: 'action', actions: [] }));
const NOT_ECHOED = new Set(['where', 'check', 'unless']);

export async function headOf(db: Queryable, env: Env): Promise<Head> {
  const head = await readHead(db, env.ref);
  if (!head) throw unknownEnv(env.id);
  return head;
}

export const nextEventAt = (head: Head | undefined): string | null =>
  typeof head?.summary?.nextEventAt === 'number' ? formatInstant(head.summary.nextEventAt) : null;

/** Lets the workflow deal with all that is stored, so that a read shows the caller's own writes. It may be down. */
export async function catchUp({ db, workflows }: Admin, env: Env): Promise<boolean> {
  const { head, applied } = await headOf(db, env);
  return applied >= head || workflows.caughtUp(env.ref, head, Date.now() + CATCH_UP_MS);
}

/** The env's head once no action or check is running or due; undefined at the deadline. */
export const awaitIdle = ({ db, bus, workflows }: Admin, env: Env, deadline: number): Promise<Head | undefined> =>
  waitFor(bus, progressTopic(env.ref), deadline, async () => {
    const head = await headOf(db, env);
    workflows.startIfNew(env.ref, head);
    const isTimerDue = (head.summary?.wakeAtMs ?? Number.POSITIVE_INFINITY) <= Date.now();
    return head.applied >= head.head && !head.summary?.busy && !isTimerDue ? head : undefined;
  });

/** Waits until no gateway has a call or an unstored detection of the env's in hand, or until the deadline. */
export async function awaitGateways({ db, bus }: Admin, env: Env, deadline: number): Promise<GatewayWork> {
  const since = await databaseTime(db);
  bus.publish(FLUSH_WANTED, env.ref);
  return waitFor(
    bus,
    GATEWAY_SYNCED,
    deadline,
    () => readGatewayWork(db, env.ref, since),
    ({ areClear }) => areClear,
  );
}

export const progressIn = ({ progress }: StoredTrigger): TriggerProgress => progress ?? UNSEEN;

export async function readRows(db: Queryable, env: Env): Promise<TriggerRow[]> {
  return (await readStoredTriggers(db, env.ref)).map((stored) => {
    const { id, when, barrier = null } = stored.spec;
    const echoed = Object.entries(when).filter(([key]) => !NOT_ECHOED.has(key) && !isNoteKey(key));
    return { id, type: when.type, when: Object.fromEntries(echoed), barrier, ...progressIn(stored) };
  });
}
