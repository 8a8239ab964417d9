import { type Env, watchedRoles } from '../../api/env.ts';
import type { EnvChanges } from '../../store/envs/gateways.ts';
import type { RegisteredTrigger } from '../../triggers/config.ts';
import type { Call } from '../../triggers/matching/calls.ts';
import type { Failure } from '../../triggers/matching/explain.ts';
import { Matcher, type Watcher } from '../../triggers/matching/matcher.ts';
import { NearMisses } from './near-misses.ts';
import { OpenCalls } from './open-calls.ts';

/** One gateway's copy of an env, with what it has seen of the env's traffic. */
export class ServedEnv {
  triggers: RegisteredTrigger[] = [];
  /** Only a shortcut: a finished trigger that is matched anyway is ignored by its workflow. */
  readonly finished = new Set<number>();
  /** An agent or the operator has used it since its idle time was last reset. */
  wasUsed = false;
  /** Calls of the operator's that have not been answered yet. They keep it in use, as the agent's do. */
  controlCalls = 0;
  readonly calls = new OpenCalls();
  /** The last play whose first call this gateway has reported, and the last whose calls a reset has cut off. */
  begunPlay = -1;
  cutPlay = -1;
  readonly misses: NearMisses = new NearMisses(() => this.matcher.watchers);
  private compiled: Matcher | undefined;

  constructor(public env: Env) {}

  get matcher(): Matcher {
    this.compiled ??= new Matcher(this.triggers, watchedRoles(this.env), this.finished);
    return this.compiled;
  }

  update({ triggers, ...env }: EnvChanges['envs'][number]): void {
    const roles = (of: Env): string => watchedRoles(of).join('\n');
    if (triggers || roles(env) !== roles(this.env)) this.compiled = undefined;
    this.env = env;
    if (env.live.resetting) this.misses.forgetCalls();
    if (!triggers) return;
    this.triggers = triggers;
    const keys = new Set(triggers.map(({ key }) => key));
    for (const kept of [this.finished, this.misses.kept, this.misses.unsaved])
      for (const key of kept.keys()) if (!keys.has(key)) kept.delete(key);
    for (const { key, spent } of triggers) if (spent) this.finished.add(key);
  }

  rememberCall(call: Call): void {
    this.misses.noteCall(call);
  }

  rememberMiss(watcher: Watcher, failure: Failure, call: Call): void {
    this.misses.noteMiss(watcher, failure, call);
  }
}
