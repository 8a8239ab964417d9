import type { TRIGGER_ROUTES } from '../../api/env-routes.ts';
import { change } from '../../envs/change.ts';
import { clearTriggers, registerTriggers, removeTriggers } from '../../envs/registry.ts';
import { explainTriggers, testCall } from '../cache/explanations.ts';
import type { Handlers } from './router.ts';

export const triggerHandlers: Handlers<typeof TRIGGER_ROUTES> = {
  register: async ({ gateway, env, body }) => ({ ok: true, ...(await registerTriggers(gateway, env, body)) }),

  remove: async ({ gateway, env, body }) => ({ ok: true, removed: await removeTriggers(gateway, env, body.ids) }),

  async clear({ gateway, env }) {
    await clearTriggers(gateway, env);
    return { ok: true };
  },

  async configure({ gateway, env, body: { concurrent_fires: concurrentFires = false } }) {
    await change(gateway, env, ({ live }) => ({
      live: { ...live, concurrentFires },
      entries: [{ type: 'settings', concurrentFires }],
    }));
    return { ok: true, concurrent_fires: concurrentFires };
  },

  explain: async ({ gateway, served }) => ({ triggers: await explainTriggers(gateway, served) }),

  test: ({ gateway, served, body }) => testCall(gateway, served, body),
};
