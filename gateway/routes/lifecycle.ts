import type { RouterContext } from '@koa/router';
import { type Env, playOf } from '../../api/env.ts';
import { DEFAULT_ENV } from '../../api/env-document.ts';
import type { LIFECYCLE_ROUTES } from '../../api/env-routes.ts';
import { describe, summarise } from '../../envs/descriptions.ts';
import { manageEnvs, requireEnv } from '../../envs/index.ts';
import { deleteEnv } from '../../envs/removal.ts';
import { resetEnv } from '../../envs/reset.ts';
import { readSites, settle } from '../../envs/settle.ts';
import { knownProblems, readStatus } from '../../envs/status.ts';
import { Refusal } from '../../lib/issues.ts';
import { searchEnvs } from '../../store/envs/search.ts';
import { saveSettled } from '../../store/envs/status.ts';
import { formatWallTime } from '../../triggers/time/instants.ts';
import type { GatewayContext } from '../context.ts';
import type { Handlers } from './router.ts';

const idIn = (ctx: RouterContext): string => ctx.params.id as string;

const envIn = (gateway: GatewayContext, ctx: RouterContext): Promise<Env> => requireEnv(gateway, idIn(ctx));

export const lifecycleHandlers: Handlers<typeof LIFECYCLE_ROUTES> = {
  async listEnvs({ gateway, query }) {
    const parent = query.parent === undefined ? undefined : await requireEnv(gateway, query.parent);
    const { found, total } = await searchEnvs(gateway.db, { ...query, parentRef: parent?.ref });
    const envs = found.map((env) => {
      const problems = knownProblems(env, env);
      return {
        ...summarise(gateway, env),
        created_at: formatWallTime(env.createdAt.getTime()),
        rollouts: env.rollouts,
        problems: problems[0] && { count: problems.length, first: problems[0] },
      };
    });
    return { envs, total };
  },

  getEnv: async ({ gateway, ctx }) => describe(gateway, await envIn(gateway, ctx)),

  envStatus: async ({ gateway, ctx }) => readStatus(gateway.db, await envIn(gateway, ctx)),

  async putEnv({ gateway, ctx, body }) {
    const { created, ...detail } = await manageEnvs(gateway).declare(idIn(ctx), body);
    if (created) ctx.status = 201;
    return detail;
  },

  async deleteEnv({ gateway, ctx }) {
    if (idIn(ctx) === DEFAULT_ENV) {
      throw new Refusal("the default env is the config file's and cannot be deleted; POST /reset instead", {
        status: 409,
      });
    }
    await deleteEnv(gateway, await envIn(gateway, ctx));
    return { ok: true };
  },

  roleKey: async ({ gateway, ctx }) => ({
    key: gateway.access.roleKey(await envIn(gateway, ctx), ctx.params.role as string),
  }),

  async createRollout({ gateway, ctx, body }) {
    const key = ctx.get('idempotency-key').replace(/^"(.*)"$/, '$1');
    const rollout = await manageEnvs(gateway).createRollout(idIn(ctx), key, body);
    // Nobody will learn its id, and it would hold its copies until it expired.
    if (!key && ctx.res.destroyed) await deleteEnv(gateway, await requireEnv(gateway, rollout.id));
    return rollout;
  },

  sites: ({ gateway, env }) => readSites(gateway, env),

  async settle({ gateway, env, body }) {
    const report = await settle(gateway, env, body.timeout_seconds);
    // A trigger's problems are always in the log, and some of them clear by themselves.
    const ofEnv = report.problems.filter(({ trigger_id }) => trigger_id === null);
    await saveSettled(gateway.db, env.ref, playOf(env), ofEnv);
    return report;
  },

  reset: async ({ gateway, env }) => ({ ok: true, not_restored: await resetEnv(gateway, env) }),
};
