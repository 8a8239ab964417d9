import { z } from 'zod';
import { document, parsedBy } from '../../lib/issues.ts';
import { predicateSchema } from '../predicates.ts';
import { parseDuration, parseMoment } from '../time/instants.ts';
import { checkSchema } from './checks.ts';
import { anyHeaderName, interval, method, name, roles, seed, where } from './fields.ts';

export const ONLY_ON_CALLS = 'is only valid on action triggers and website triggers';

const misplaced = {
  repeat: ONLY_ON_CALLS,
  nth: ONLY_ON_CALLS,
  probability: ONLY_ON_CALLS,
  roles: 'is only valid on action and state triggers, and on website triggers',
  unless: 'is only valid on time triggers',
  headers: 'is only valid on website triggers',
  is_error: "is only valid on action triggers; a website trigger has 'status'",
};

const caller = { where: where.optional(), roles: roles.optional() };

const request = {
  app: name(),
  method: method.optional(),
  path: predicateSchema.optional(),
  status: predicateSchema.optional(),
  op: name().optional(),
  headers: z
    .record(anyHeaderName, predicateSchema, 'must be an object of header names and their predicates')
    .optional(),
  capture: z.literal('json', "must be 'json'").optional(),
};

const toolCall = {
  is_error: z.literal([true, false, 'any'], "must be true, false or 'any'").optional(),
};

/** As `tool`, it stands for every tool. */
export const ANY_TOOL = '*';

const after = name().optional();

const POSITIVE_INTEGER = 'must be a positive integer';
const positiveInteger = z.int({ error: POSITIVE_INTEGER }).positive(POSITIVE_INTEGER);
const PROBABILITY = 'must be a number from 0 to 1';

/** Which of the matching calls fire. */
const choice = {
  repeat: z.boolean().optional(),
  nth: z
    .union([positiveInteger, z.array(positiveInteger).min(1).max(1000)], {
      error: `${POSITIVE_INTEGER}, or a list of them`,
    })
    .optional(),
  probability: z.number({ error: PROBABILITY }).min(0, PROBABILITY).max(1, PROBABILITY).optional(),
  seed: seed.optional(),
};

type Rule<T> = [broken: (when: T) => unknown, message: string];

const rules =
  <T>(list: Rule<T>[]) =>
  (when: T, ctx: z.RefinementCtx): void => {
    const message = list.find(([broken]) => broken(when))?.[1];
    if (message) ctx.addIssue({ code: 'custom', message });
  };

const has = (value: unknown): boolean => value !== undefined;

const choiceRules = rules<z.infer<z.ZodObject<typeof choice>>>([
  [(when) => has(when.probability) && !has(when.seed), "'probability' requires an integer 'seed'"],
  [(when) => has(when.seed) && !has(when.probability), "'seed' is only valid with a stochastic 'probability'"],
  [(when) => [when.nth].flat().length > 1 && !when.repeat, "a list in 'nth' requires 'repeat: true'"],
]);

const UNLESS = "must be an object with a non-empty 'tool', or with the 'app' of a website";
const unless = document(
  { tool: name(UNLESS).optional(), ...toolCall, ...request, app: name().optional(), ...caller },
  {},
  UNLESS,
).superRefine(
  rules([
    [({ tool, app }) => has(tool) === has(app), UNLESS],
    [
      (matcher) => has(matcher.tool) && Object.keys(request).some((key) => key in matcher),
      "'method', 'path', 'status', 'op', 'headers' and 'capture' are only valid with 'app'",
    ],
    [({ app, is_error }) => has(app) && has(is_error), "'is_error' is only valid with 'tool'"],
  ]),
);

const time = document(
  {
    type: z.literal('time'),
    at: parsedBy(parseMoment).optional(),
    after,
    offset: parsedBy(parseDuration).optional(),
    every: interval({}).optional(),
    seed: seed.optional(),
    count: positiveInteger.optional(),
    until: parsedBy(parseMoment).optional(),
    unless: unless.optional(),
  },
  misplaced,
).superRefine(
  rules([
    [
      ({ at, after, every }) => ![at, after, every].some(has),
      "a time trigger needs at least one of 'at', 'after' and 'every'",
    ],
    [({ at, after }) => has(at) && has(after), "a time trigger takes at most one of 'at' and 'after'"],
    [({ after, offset }) => has(after) && !has(offset), "'after' requires a non-empty 'offset' (PT0S is allowed)"],
    [({ after, offset }) => has(offset) && !has(after), "'offset' is only valid with 'after'"],
    [({ count, every }) => has(count) && !has(every), "'count' requires a recurring 'every'"],
    [({ until, every }) => has(until) && !has(every), "'until' requires a recurring 'every'"],
    [(when) => typeof when.every === 'object' && !has(when.seed), "a stochastic 'every' requires an integer 'seed'"],
    [(when) => typeof when.every !== 'object' && has(when.seed), "'seed' is only valid with a stochastic 'every'"],
    [(when) => has(when.unless) && has(when.every), "'unless' is only valid on a one-shot time trigger"],
  ]),
);

const kinds = [
  document(
    { type: z.literal('action'), tool: name(), ...toolCall, ...caller, ...choice, after },
    misplaced,
  ).superRefine(choiceRules),
  document({ type: z.literal('website'), ...request, ...caller, ...choice, after }, misplaced).superRefine(choiceRules),
  document({ type: z.literal('state'), check: checkSchema, roles: roles.optional(), after }, misplaced),
  time,
] as const;

export const whenSchema = z.discriminatedUnion('type', kinds, {
  error: (issue) =>
    issue.code === 'invalid_union'
      ? `must be one of ${kinds.map((kind) => kind.shape.type.value).join(', ')}`
      : 'must be an object with a when.type',
});

export type When = z.infer<typeof whenSchema>;
export type WhenOf<Type extends When['type']> = Extract<When, { type: Type }>;

/** Describes calls: the `when` of an action or website trigger, or a deadline's `unless`. */
export type CallPattern = z.infer<typeof unless>;

export const isCallWhen = (when: When): when is WhenOf<'action' | 'website'> =>
  when.type === 'action' || when.type === 'website';

export function callPatternOf(when: When): CallPattern | undefined {
  if (isCallWhen(when)) return when;
  return when.type === 'time' ? when.unless : undefined;
}
