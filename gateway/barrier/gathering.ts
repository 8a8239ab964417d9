import type { Env } from '../../api/env.ts';
import type { Recording } from '../../store/envs/journal.ts';
import type { EnvCache } from '../cache/cache.ts';

const GATHER_MS = 200;

interface Gathered {
  items: [Env, Recording][];
  timer: NodeJS.Timeout;
}

/**
 * Holds what no answer waits for, so that many reads share one commit. The env stays tracked meanwhile, so a settle
 * waits for them, and the env is marked if the gateway dies with any.
 */
export class Gathering {
  private readonly byRef = new Map<string, Gathered>();

  constructor(
    private readonly envs: EnvCache,
    private readonly record: (env: Env, recording: Recording) => Promise<unknown>,
  ) {}

  add(env: Env, recording: Recording): void {
    if (this.byRef.get(env.ref)?.items.push([env, recording])) return;
    void this.envs.track(env.ref);
    this.byRef.set(env.ref, { items: [[env, recording]], timer: setTimeout(() => this.release(env.ref), GATHER_MS) });
  }

  /** Hands an env's items over, in order. */
  release(ref: string): void {
    const gathered = this.byRef.get(ref);
    if (!gathered) return;
    this.byRef.delete(ref);
    clearTimeout(gathered.timer);
    for (const [env, recording] of gathered.items) void this.record(env, recording);
    this.envs.untrack(ref);
  }

  releaseAll(): void {
    for (const ref of this.byRef.keys()) this.release(ref);
  }
}
