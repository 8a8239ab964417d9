import type { Abilities } from '../../../api/card.ts';
import type { Env, Invitation } from '../../../api/env.ts';
import type { Upstream } from '../../../api/env-document.ts';
import type { Delivery } from '../../../lib/delivery.ts';
import type { Bus } from '../../../store/bus.ts';
import type { Database } from '../../../store/database.ts';
import type { StepProgress } from '../../../store/envs/intents.ts';
import { saveSharedWrites } from '../../../store/envs/sharing.ts';
import type { Step, StepResult } from '../../../triggers/engine/journal.ts';
import { redact, redactTemplated } from '../../../triggers/redaction.ts';
import type { Trigger } from '../../../triggers/schema/trigger.ts';
import { render, type Values } from '../../../triggers/templates.ts';
import { dataAddress, hasOwnCopy } from '../../../upstreams/sharing.ts';
import type { World } from '../../../upstreams/world.ts';

export interface StepContext {
  db: Database;
  bus: Bus;
  world: World;
  invite(env: Env, role: string): Invitation;
  /** Repeats a statement through an outage of Postgres. */
  persist<T>(statement: () => Promise<T>): Promise<T>;
  env: Env;
  trigger: Trigger;
  step: Step;
  /** The same on every attempt at this action that could double an earlier one, and on no other. */
  key: string;
  values: Values;
  /** The values came from a website request, so neither they nor any text that may echo them is logged. */
  isSecret: boolean;
  /** Aborts when the step is no longer ours, or its trigger is removed. */
  signal: AbortSignal;
  /** Throws unless the step is still ours to send. */
  confirmLease(): Promise<void>;
  /** Whether its trigger has been removed, so that nobody will carry the step on. */
  isAbandoned(): Promise<boolean>;
  saveProgress(progress: StepProgress): Promise<void>;
}

/** The upstream's word on a call. */
export interface CallResult {
  result: Exclude<StepResult['result'], 'unverified'>;
  /** Ours, and safe to log. */
  reason?: string;
  /** The upstream's. */
  text?: string;
  status?: number;
  /** What must be hidden before the text of a success is quoted. */
  secrets?: string[];
  /** It is no success by itself, but a verify that passes makes it one. */
  verifyDecides?: boolean;
  /** The site did not accept who was calling, so the answer says nothing about its data. */
  isShutOut?: boolean;
}

export const RESULTS: Record<Delivery, CallResult['result']> = {
  landed: 'ok',
  refused: 'refused',
  'not-sent': 'unavailable',
  unknown: 'unknown',
};

/** An action with its templates filled in. */
export interface Prepared {
  /** For `action_ok`. */
  detail: object;
  /** For `action_failed`. */
  about?: object;
  traced?: { kind: NonNullable<StepResult['traced']>; fields: object };
  /** Rejects when there is no answer. `afterFailedVerify` is for an action that asks for a second go. */
  send(afterFailedVerify?: boolean): Promise<CallResult>;
  isIdempotent(): Promise<boolean>;
  resendsAfterFailedVerify?: boolean;
  /** Picks up what a dead worker began, if it left enough to go on. */
  resume?(progress: StepProgress): Promise<CallResult> | undefined;
}

export const forLog = ({ values, isSecret }: StepContext, template: unknown): unknown =>
  isSecret ? redactTemplated(template, values) : redact(render(template, values));

const SLOW_WRITE_MS = 100;

/** Sends a call that changes an upstream's data, and tells other envs that have the same data. */
export async function asWrite(
  { db, env, persist }: StepContext,
  upstream: Upstream,
  abilities: Promise<Abilities | undefined> | Abilities,
  send: () => Promise<CallResult>,
): Promise<CallResult> {
  const startedAt = Date.now();
  const progress = async (): Promise<void> => {
    if (hasOwnCopy(env, upstream, await abilities)) return;
    const write = { address: dataAddress(upstream), ref: env.ref, atMs: Date.now() };
    // It fails only when the worker stops, and whoever takes the step over notes it.
    await persist(() => saveSharedWrites(db, [write])).catch(() => {});
  };
  const noted = progress();
  try {
    return await send();
  } finally {
    await (Date.now() - startedAt > SLOW_WRITE_MS ? progress() : noted);
  }
}

/** The tool, site or executor that a step names is not in its env any more. */
export class MissingUpstream extends Error {}
