import { type Env, envWorkflowId } from '../api/env.ts';
import type { Upstream } from '../api/env-document.ts';
import type { EnvDetail, EnvSummary } from '../api/shapes.ts';
import { readTriggers } from '../store/envs/envs.ts';
import { executorRoles } from '../triggers/config.ts';
import { PASS } from './access.ts';
import type { Admin } from './admin.ts';
import { domainUrls } from './domains.ts';
import { headOf } from './progress.ts';

export function summarise({ addresses, access, world }: Admin, env: Env): EnvSummary {
  const { parent, role, shared, ttlSeconds, task } = env.setup.rollout ?? {};
  return {
    id: env.id,
    url: addresses.envUrl(env),
    ...addresses.siteUrls(env),
    domains: domainUrls(world, env),
    proxy: { server: new URL(addresses.publicUrl).origin, username: env.id, password: access.proxyPassword(env) },
    workflow_id: envWorkflowId(env.ref),
    parent,
    role,
    shared,
    ttl_seconds: ttlSeconds,
    task,
  };
}

/** A server's query may hold its key. */
const withoutSecrets = (upstreams: Record<string, Upstream>): Record<string, { url: string }> =>
  Object.fromEntries(Object.entries(upstreams).map(([name, { url }]) => [name, { url: url.replace(/\?.*/s, '') }]));

export async function describe(admin: Admin, env: Env): Promise<EnvDetail> {
  const [triggers, { expiresAt }] = await Promise.all([readTriggers(admin.db, env.ref), headOf(admin.db, env)]);
  const summary = summarise(admin, env);
  const pass = env.setup.rollout ? '' : `?${PASS}=${admin.access.pass(env)}`;
  return {
    ...summary,
    websites: withoutSecrets(env.setup.websites),
    servers: withoutSecrets(env.setup.servers),
    roles: env.setup.roles ?? {},
    executor_roles: executorRoles(env.live.config),
    visit: Object.fromEntries(Object.entries(summary.sites).map(([app, url]) => [app, url + pass])),
    openenv_url: env.setup.rollout
      ? undefined
      : `${admin.addresses.publicUrl}/openenv/${env.id}/${admin.access.openEnvKey(env)}`,
    triggers: triggers.map(({ spec }) => spec.id),
    expires_at: expiresAt?.toISOString() ?? null,
  };
}
