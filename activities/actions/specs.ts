import { LRUCache } from 'lru-cache';
import type { Env } from '../../api/env.ts';
import type { Database } from '../../store/database.ts';
import { readEnv, readTriggers } from '../../store/envs/envs.ts';
import { callPlaceholders } from '../../triggers/registration.ts';
import type { Trigger } from '../../triggers/schema/trigger.ts';

export interface Spec {
  env: Env;
  trigger: Trigger;
  usesValues: boolean;
}

/** Gives a trigger and its env, at `envVersion` or later; undefined if either is gone. */
export type ReadSpec = (ref: string, key: number, envVersion: number | null) => Promise<Spec | undefined>;

export function createSpecReader(db: Database): ReadSpec {
  const envs = new LRUCache<string, Env>({ max: 5000 });
  // What a key stands for never changes.
  const triggers = new LRUCache<string, Omit<Spec, 'env'>>({ max: 20_000 });

  return async (ref, key, envVersion) => {
    let env = envs.get(ref);
    if (!env || env.version < (envVersion ?? 0)) {
      env = await readEnv(db, ref);
      envs.set(ref, env);
    }
    let known = triggers.get(`${ref} ${key}`);
    if (!known) {
      const [registered] = await readTriggers(db, ref, key);
      known = registered && { trigger: registered.spec, usesValues: callPlaceholders(registered.spec).length > 0 };
      triggers.set(`${ref} ${key}`, known);
    }
    return env && known && { env, ...known };
  };
}
