import { z } from 'zod';
import { document } from '../../lib/issues.ts';
import { predicateSchema } from '../predicates.ts';
import { mentionsCall } from '../templates.ts';
import { checkSchema } from './checks.ts';
import {
  interval,
  method,
  name,
  role,
  seconds,
  seed,
  sendsOneBody,
  siteRequest,
  templated,
  templatedObject,
} from './fields.ts';

const MAX_CHANNEL_LENGTH = 60;

const misplaced = {
  as: "'as' is only valid on tool actions and http actions",
  executor: "'executor' is only valid on nl actions",
  verify: 'is not valid on notify actions',
  expect: "is only valid on http actions; use 'verify'",
};

const everyAction = {
  delay: interval({ seed }).optional(),
  /** The action is skipped unless this passes. */
  if: checkSchema.optional(),
};
const common = { ...everyAction, verify: checkSchema.optional() };

const STATUS = 'must be an HTTP status, or a predicate';
const expect = document({
  status: z.union([z.int(STATUS).min(200, STATUS).max(599, STATUS), predicateSchema], { error: STATUS }).optional(),
  location: predicateSchema.optional(),
}).refine(({ status, location }) => status ?? location, "needs 'status' or 'location'");

const calling = {
  ...common,
  as: role("'as' must be a non-empty role name")
    .refine((as) => as !== 'default', "'as' must be a non-empty role other than 'default'")
    .refine((as) => !as.includes('${'), "'as' is a literal role and is not templated")
    .optional(),
  /** Says that sending it twice does no harm. */
  idempotent: z.boolean().optional(),
  timeout_seconds: seconds.max(3600, 'must be at most 3600').optional(),
};

export const ruleFields = {
  role: role(),
  tools: z.union([z.literal('*'), z.array(name())], { error: 'must be a list of tool names, or "*"' }),
};

const kinds = [
  document({ type: z.literal('tool'), tool: name(), args: templatedObject.optional(), ...calling }, misplaced),
  document({ type: z.literal('http'), method, ...siteRequest, ...calling, expect: expect.optional() }, misplaced).check(
    sendsOneBody,
  ),
  document(
    {
      type: z.literal('permission'),
      action: z.enum(['enable', 'disable'], "must be 'enable' or 'disable'"),
      ...ruleFields,
      ...common,
    },
    misplaced,
  ),
  document(
    {
      type: z.literal('nl'),
      instruction: z
        .string()
        .regex(/\S/, 'must be a non-empty string')
        .refine((text) => !mentionsCall(text), 'is not templated, so it cannot use ${args.…} or ${result.…}'),
      executor: name().optional(),
      ...common,
    },
    misplaced,
  ),
  document(
    {
      type: z.literal('notify'),
      channel: name().max(MAX_CHANNEL_LENGTH, `must be at most ${MAX_CHANNEL_LENGTH} characters`),
      text: templated(z.string().min(1, 'must be a non-empty string')),
      to: role().optional(),
      ...everyAction,
    },
    misplaced,
  ),
] as const;

export const actionSchema = z.discriminatedUnion('type', kinds, {
  error: (issue) =>
    issue.code === 'invalid_union'
      ? `must be one of ${kinds.map((kind) => kind.shape.type.value).join(', ')}`
      : undefined,
});

export type Action = z.infer<typeof actionSchema>;
export type ActionOf<Type extends Action['type']> = Extract<Action, { type: Type }>;
