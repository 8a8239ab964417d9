import type { Env, Invitation } from '../api/env.ts';
import type { EnvDocument, RolloutRequest } from '../api/env-document.ts';
import type { EnvDetail, NewRollout, SettleReport } from '../api/shapes.ts';
import { Refusal } from '../lib/issues.ts';
import { findEnv, unknownEnv } from '../store/envs/envs.ts';
import { listTasks } from '../store/envs/tasks.ts';
import { taskIds } from '../tasks/ids.ts';
import type { Admin } from './admin.ts';
import { declareEnv } from './declare.ts';
import { describe, summarise } from './descriptions.ts';
import { readDomains } from './domains.ts';
import { resetEnv } from './reset.ts';
import { createRollout } from './rollouts.ts';
import { settle } from './settle.ts';
import { startFor, startOf } from './starts.ts';

/** Envs by id, for the config file and for automations. Bad input rejects with a Refusal. */
export interface Envs {
  exists(id: string): Promise<boolean>;
  declare(id: string, document: EnvDocument): Promise<EnvDetail & { created: boolean }>;
  createRollout(id: string, idempotencyKey?: string, request?: RolloutRequest): Promise<NewRollout>;
  /** What a new rollout would tell its agent, with ROLLOUT for its id. Makes nothing. */
  sampleRollout(id: string, task?: string): Promise<NewRollout>;
  /** The tasks and variants that these names stand for, or all of them. */
  taskIds(id: string, names: string[]): Promise<string[]>;
  settle(id: string): Promise<SettleReport>;
  reset(id: string): Promise<string[]>;
  invite(env: Env, role: string): Invitation;
  /** For the activities that finish a reset or a deletion. */
  admin: Admin;
}

export async function requireEnv({ db }: Admin, id: string): Promise<Env> {
  const env = id.includes('\0') ? undefined : await findEnv(db, id);
  if (!env) throw unknownEnv(id);
  return env;
}

export const manageEnvs = (admin: Admin): Envs => ({
  exists: async (id) => (await findEnv(admin.db, id)) !== undefined,
  async declare(id, document) {
    const { env, created, warnings } = await declareEnv(admin, id, document);
    return { ...(await describe(admin, env)), created, ...(warnings.length > 0 && { warnings }) };
  },
  async createRollout(id, idempotencyKey, request = {}) {
    const env = await createRollout(admin, await requireEnv(admin, id), request, idempotencyKey);
    await readDomains(admin.world, env);
    return { ...summarise(admin, env), prompt: (await startOf(admin, env)).task?.prompt };
  },
  async sampleRollout(id, task) {
    const env = await requireEnv(admin, id);
    return {
      // With the env's own ref, the sample would hold the env's proxy password.
      ...summarise(admin, { ...env, id: 'ROLLOUT', ref: 'ROLLOUT' }),
      prompt: (await startFor(admin, env, { task }))?.task?.prompt,
    };
  },
  async taskIds(id, names) {
    const env = await requireEnv(admin, id);
    const tasks = await listTasks(admin.db, env.ref);
    if (tasks.length === 0) throw new Refusal(`env '${id}' has no tasks`);
    const [known, ids] = [new Set(taskIds(tasks, [])), taskIds(tasks, names)];
    // This refuses an unknown task in the words that starting a rollout would.
    for (const task of ids) if (!known.has(task)) await startFor(admin, env, { task });
    return ids;
  },
  settle: async (id) => settle(admin, await requireEnv(admin, id)),
  reset: async (id) => resetEnv(admin, await requireEnv(admin, id)),
  admin,
  invite(env, role) {
    const [url, { sites }] = [admin.addresses.envUrl(env), admin.addresses.siteUrls(env)];
    const headers = { 'AgentEnv-Role': role, 'AgentEnv-Role-Key': admin.access.roleKey(env, role) };
    return { url, mcp_url: `${url}/mcp`, sites, headers };
  },
});
