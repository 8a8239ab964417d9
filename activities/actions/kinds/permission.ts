import { changeEnv } from '../../../store/envs/envs.ts';
import { spreadVersion } from '../../../store/envs/gateways.ts';
import { changeRules, toolList } from '../../../triggers/permissions.ts';
import type { ActionOf } from '../../../triggers/schema/actions.ts';
import type { Prepared, StepContext } from './kind.ts';

export function preparePermission(action: ActionOf<'permission'>, context: StepContext): Prepared {
  const { db, bus, env } = context;
  return {
    detail: { role: action.role, action: action.action, tools: toolList(action.tools) },
    async send() {
      await context.confirmLease();
      const changed = await changeEnv(db, env, ({ live }) => ({
        live: { ...live, rules: changeRules(live.rules, action) },
      }));
      // A barrier promises that the rule is in force, on whichever gateway takes the next call.
      await spreadVersion(db, bus, changed.env.version);
      return { result: 'ok' };
    },
    isIdempotent: async () => true,
  };
}
