import type { Bus } from '../../../store/bus.ts';
import type { Database } from '../../../store/database.ts';
import type { Note } from '../../../store/envs/intents.ts';
import type { Step, StepResult } from '../../../triggers/engine/journal.ts';
import type { Env } from '../../../triggers/env.ts';
import { redact, redactTemplated } from '../../../triggers/redaction.ts';
import type { Trigger } from '../../../triggers/schema/trigger.ts';
import { render, type Values } from '../../../triggers/templates.ts';
import type { World } from '../../../triggers/world.ts';

export interface StepContext {
  db: Database;
  bus: Bus;
  world: World;
  env: Env;
  trigger: Trigger;
  step: Step;
  /** The same on every attempt at this step, and on no other step. */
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
  leaveNote(note: Note): Promise<void>;
}

/** The upstream's word on a call. */
export interface Answer {
  result: Extract<StepResult['result'], 'ok' | 'refused' | 'unavailable'>;
  /** Ours, and safe to log. */
  reason?: string;
  /** The upstream's. */
  text?: string;
}

/** An action with its templates filled in. */
export interface Prepared {
  /** For `action_ok`. */
  detail: object;
  /** For `action_failed`. */
  about?: object;
  traced?: { kind: NonNullable<StepResult['traced']>; fields: object };
  /** Rejects when there is no answer. `afterFailedVerify` is for an action that asks for a second go. */
  send(afterFailedVerify?: boolean): Promise<Answer>;
  isIdempotent(): Promise<boolean>;
  resendsAfterFailedVerify?: boolean;
  /** Picks up what a dead worker began, if it left enough to go on. */
  resume?(note: Note): Promise<Answer> | undefined;
}

export const forLog = ({ values, isSecret }: StepContext, template: unknown): unknown =>
  isSecret ? redactTemplated(template, values) : redact(render(template, values));

/** The tool, site or executor that a step names is not in its env any more. */
export class MissingUpstream extends Error {}
