/** Which universe a call works in: the rollout's if it names one, else the env's, else the main store's. */
export interface Scope {
  env?: string;
  rollout?: string;
}

export type Kind = keyof Scope;

export interface Owner {
  kind: Kind;
  id: string;
}

export const KINDS: Kind[] = ['env', 'rollout'];

/** Undefined for the main store. */
export function ownerOf({ env, rollout }: Scope): Owner | undefined {
  if (rollout !== undefined) return { kind: 'rollout', id: rollout };
  return env === undefined ? undefined : { kind: 'env', id: env };
}
