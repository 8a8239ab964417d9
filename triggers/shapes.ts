// What the trigger rules report. The API's answers are built of these.
import { z } from 'zod';

const text = z.string();
const count = z.int();
const textOrNull = text.nullable();

export const triggerProgress = z.object({
  status: z.enum(['armed', 'firing', 'queued', 'fired', 'failed', 'cancelled']),
  detected_at: textOrNull,
  fired_at: textOrNull,
  fire_count: count,
  failure_count: count,
  last_failure_at: textOrNull,
  pending: count,
  running: count,
  waiting: z.boolean(),
  evaluating: z.boolean(),
  resumes_at: textOrNull,
  next_mark: textOrNull,
  waits: z.array(z.object({ resumes_at: text })),
  match_count: count.optional().describe('For triggers with nth or probability'),
});

export const miss = z
  .object({ at: text, call: text, clause: text, wanted: text, got: text, hint: text.optional() })
  .describe('Why a call did not match. It never holds a value from a query, a body or a result');

export const verdict = z.object({
  id: text,
  would: z.enum(['fire', 'cancel', 'check', 'nothing']),
  reason: text,
  miss: miss.optional(),
});

export const problem = z.object({
  kind: text,
  cause: z.enum(['agent', 'scenario', 'infrastructure']).describe('Whose doing it is'),
  trigger_id: textOrNull,
  detail: text,
  count,
  first_at: text,
});

export type TriggerProgress = z.infer<typeof triggerProgress>;
export type Miss = z.infer<typeof miss>;
export type Verdict = z.infer<typeof verdict>;
export type Problem = z.infer<typeof problem>;
