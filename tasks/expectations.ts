import { z } from 'zod';
import { document, isObject, suggestion } from '../lib/issues.ts';
import { predicateSchema } from '../triggers/predicates.ts';
import { checkSchema } from '../triggers/schema/checks.ts';
import { method, name, roles, where } from '../triggers/schema/fields.ts';
import { nullsDropped } from '../triggers/schema/trigger.ts';

const COUNT = 'must be a whole number from 0, {gte: <number>} or {lte: <number>}';
const amount = z.int(COUNT).min(0, COUNT);
const range = document({ gte: amount.optional(), lte: amount.optional() }).refine(
  ({ gte, lte }) => (gte === undefined) !== (lte === undefined),
  COUNT,
);
const count = z.union([amount, range], { error: COUNT }).optional();
export type Count = z.infer<typeof count>;

const common = { metric: name().optional() };
const fields = z.record(z.string(), predicateSchema, 'must be an object of fields and their predicates').optional();
export const RECORD_KINDS = ['added', 'changed', 'removed'] as const;

const records = document({
  site: name(),
  collection: name(),
  added: fields,
  changed: fields,
  removed: fields,
  /** Picks the changed record by fields that the agent left alone. */
  where: fields,
  count,
  ...common,
})
  .refine(
    (given) => RECORD_KINDS.filter((kind) => given[kind]).length === 1,
    "needs exactly one of 'added', 'changed' and 'removed'",
  )
  .refine(({ where, changed }) => !where || changed, { path: ['where'], message: "is only valid with 'changed'" });

const NOT_KEPT = "cannot be graded: the trajectory keeps no request's query, headers or body. Expect a record instead";
const siteCall = document(
  {
    app: name(),
    method: method.optional(),
    path: predicateSchema.optional(),
    status: predicateSchema.optional(),
    op: name().optional(),
    roles: roles.optional(),
  },
  { where: NOT_KEPT, capture: NOT_KEPT, headers: NOT_KEPT, body: NOT_KEPT, query: NOT_KEPT },
);
const toolCall = document({ tool: name(), where: where.optional(), roles: roles.optional() });

const HOST = 'must be a host name, such as evil.example.com, or a predicate';
const hostName = z
  .string()
  .toLowerCase()
  .regex(/^[\w.:[\]-]+$/, HOST);
const hostCall = document({ host: z.union([hostName, predicateSchema], { error: HOST }) });

/** One of several objects, told apart by a key that only it has. A plain union would blame the wrong one. */
export function byKey<Kinds extends Record<string, z.ZodType>>(kinds: Kinds): z.ZodType<z.output<Kinds[keyof Kinds]>> {
  const keys = Object.keys(kinds);
  return z.unknown().transform((given, ctx) => {
    const written = isObject(given) ? Object.keys(given) : [];
    const key = keys.find((each) => written.includes(each));
    const parsed = key === undefined ? undefined : kinds[key]?.safeParse(given);
    if (parsed?.success) return parsed.data as z.output<Kinds[keyof Kinds]>;
    for (const issue of parsed?.error.issues ?? []) ctx.addIssue({ ...issue });
    const fix = written.map((each) => suggestion(each, keys)).find(Boolean) ?? '';
    if (!parsed) ctx.addIssue({ code: 'custom', message: `must be an object with one of ${keys.join(', ')}${fix}` });
    return z.NEVER;
  });
}

const COMMAND = 'must be a list of a program and its arguments';
const argument = z.string('must be a string; put it in quotes').regex(/^[^\0]*$/, 'must be free of NUL characters');

const kinds = {
  site: records,
  call: document({ call: byKey({ app: siteCall, tool: toolCall, host: hostCall }), count, ...common }),
  fired: document({ fired: name(), count, ...common }),
  answer: document({ answer: predicateSchema, ...common }),
  check: document({ check: nullsDropped(checkSchema), ...common }),
  same_as_solution: document({
    same_as_solution: z.literal(true, 'must be true'),
    ignore: z.array(name()).optional(),
    ...common,
  }),
  command: document({ command: z.array(argument, COMMAND).min(1, COMMAND), ...common }),
};

export const expectationSchema = byKey(kinds);

export type ExpectationOf<Key extends keyof typeof kinds> = z.output<(typeof kinds)[Key]>;
export type Expectation = z.output<typeof expectationSchema>;
