import { pythonLength } from '../../../lib/python.ts';
import { addNotification } from '../../../store/envs/notifications.ts';
import { stepId } from '../../../triggers/engine/journal.ts';
import type { ActionOf } from '../../../triggers/schema/actions.ts';
import { DEFAULT_ROLE } from '../../../triggers/schema/fields.ts';
import { renderText } from '../../../triggers/templates.ts';
import { virtualTime } from '../../../triggers/time/clock.ts';
import { formatInstant } from '../../../triggers/time/instants.ts';
import type { Prepared, StepContext } from './kind.ts';

export function prepareNotify(
  { channel, text: template, to = DEFAULT_ROLE }: ActionOf<'notify'>,
  context: StepContext,
): Prepared {
  const { db, env, trigger, step, values } = context;
  const id = `ntf_${stepId(step)}`;
  const text = renderText(template, values);
  return {
    detail: { notify: channel, notification_id: id, text_len: pythonLength(text) },
    async send() {
      await context.confirmLease();
      const at = env.live.clock ? virtualTime(env.live.clock, Date.now()) : Date.now() * 1000;
      const parts = [{ kind: 'text' as const, text }];
      await addNotification(db, env.ref, at, {
        id,
        to,
        at: formatInstant(at),
        times: 1,
        source: 'trigger',
        source_id: trigger.id,
        channel,
        parts,
      });
      return { result: 'ok' };
    },
    isIdempotent: async () => true,
  };
}
