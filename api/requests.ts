// Bodies and queries of the env routes, apart from the trigger and env documents.
import { z } from 'zod';
import { document, parsedBy } from '../lib/issues.ts';
import { ruleFields } from '../triggers/schema/actions.ts';
import { method, name, positiveDuration, role, seconds } from '../triggers/schema/fields.ts';
import { nullsDropped } from '../triggers/schema/trigger.ts';
import { parseInstant } from '../triggers/time/instants.ts';
import { clockFields, clockRate } from './env-document.ts';

const WHOLE = 'must be a whole number, 0 or more';
const cursor = z.coerce.number({ error: WHOLE }).int(WHOLE).min(0, WHOLE).optional();
export const pageSize = (most: number) => {
  const error = `must be a whole number from 1 to ${most}`;
  return z.coerce.number({ error }).int(error).min(1, error).max(most, error).optional();
};

export const MAX_EVENTS_PER_PAGE = 10_000;

export const stateQuery = document({ since: cursor, limit: pageSize(MAX_EVENTS_PER_PAGE) });
const onlyIfTrue = z.literal('true', "must be 'true', or left out").optional();

const logFilter = {
  failed: onlyIfTrue.describe('Only failures'),
  actor: z.enum(['agent', 'world'], "must be 'agent' or 'world'").optional(),
  trigger: name().optional().describe("A trigger's id"),
  search: name().optional().describe('Words that an entry must all have, in any case'),
  until: z.iso.datetime({ offset: true, error: 'must be a time, as in 2030-05-06T09:00:00Z' }).optional(),
};

export const timelineQuery = document({ events: cursor, lines: cursor, limit: pageSize(1000), ...logFilter });
export const envsQuery = document({
  parent: name().optional(),
  kind: z.enum(['env', 'rollout'], "must be 'env' or 'rollout'").optional(),
  search: name().optional().describe('Part of an id'),
  failed: onlyIfTrue.describe('Only those with a problem'),
  order: z.enum(['oldest', 'newest'], "must be 'oldest' or 'newest'").optional(),
  offset: cursor,
  limit: pageSize(1000),
});

export const removal = document({ ids: z.array(z.string(), { error: 'must be a list of trigger ids' }) });
export const triggerSettings = document({ concurrent_fires: z.boolean().optional() });
export const ruleChange = document(ruleFields);

const anyObject = z.record(z.string(), z.unknown());

export const describedCall = document({
  tool: name().optional(),
  is_error: z.boolean().optional(),
  app: name().optional(),
  method: method.optional(),
  path: z.string().startsWith('/', 'must be a path that starts with /').optional(),
  headers: z.record(z.string(), z.string()).optional(),
  status: z.int().optional(),
  role: role().optional(),
  args: anyObject.optional(),
  result: z.unknown().optional(),
}).refine(({ tool, app }) => (tool === undefined) !== (app === undefined), "give one of 'tool' and 'app'");

export const step = z.looseObject({
  action: z.enum(['list_tools', 'call_tool'], "is unknown: expected 'list_tools' or 'call_tool'"),
  tool_name: name().optional(),
  arguments: z.record(z.string(), z.unknown(), { error: 'must be a JSON object' }).optional(),
});

/** Accepted, and always met: a write answers once every gateway has woken its watchers. */
const followers = { wait_followers_s: z.number().min(0).max(30).optional() };

export const setTime = nullsDropped(document({ ...clockFields, ...followers }));
export const advance = document({
  virtual_time: clockFields.virtual_time.optional(),
  by: positiveDuration.optional(),
  ...followers,
}).refine(
  ({ virtual_time, by }) => (virtual_time === undefined) !== (by === undefined),
  'give one of virtual_time and by',
);
export const setRate = document({ virtual_seconds_per_real_second: clockRate, ...followers });
export const watchQuery = document({ after: z.string().optional() });

export const patience = document({ timeout_seconds: seconds.max(3600, 'must be at most 3600').optional() });

export const take = nullsDropped(
  document({ to: role().optional(), until: parsedBy(parseInstant).optional(), take_id: name().optional() }),
);

export type LogFilter = z.infer<z.ZodObject<typeof logFilter>>;
export type DescribedCall = z.infer<typeof describedCall>;
