import { z } from 'zod';
import { document } from '../../lib/issues.ts';
import { pathSchema } from '../paths.ts';
import { predicateSchema } from '../predicates.ts';
import { BINDING_NAME } from '../templates.ts';
import { method, name, role, selector, sendsOneBody, siteRequest, templatedObject } from './fields.ts';

const MAX_STEPS = 50;

const listSearch = document({
  path: pathSchema,
  match: z.record(z.string(), predicateSchema).optional(),
  take: name().optional(),
});

const selection = z.union(
  [selector, document({ css: selector, attribute: name().optional(), all: z.boolean().optional() })],
  { error: 'must be a CSS selector, or {css, attribute, all}' },
);

export type Selection = z.infer<typeof selection>;

const stepFields = {
  tool: name().optional(),
  args: templatedObject.optional(),
  http: document({ ...siteRequest, method: method.optional(), as: role().optional() })
    .check(sendsOneBody)
    .optional(),
  select: selection.optional(),
  extract: z.union([pathSchema, listSearch], { error: 'must be a path, or {path, match, take}' }).optional(),
  bind: z
    .string()
    .regex(BINDING_NAME, 'must be a name of letters, digits and underscores')
    .refine((bound) => bound !== 'args' && bound !== 'result', "must be a name other than 'args' and 'result'")
    .optional(),
  predicate: predicateSchema.optional(),
};

export type CheckStep = z.infer<z.ZodObject<typeof stepFields>>;

export interface Check {
  steps: CheckStep[];
}

export const sitesCheckedBy = ({ steps }: Check): string[] => steps.flatMap(({ http }) => http?.app ?? []);

const callsOneThing = ({ tool, http }: CheckStep): boolean => (tool === undefined) !== (http === undefined);
const ONE_THING = "a check step needs one of 'tool' and 'http'";
const STEPS = 'must be a non-empty list of check steps';

const steps = z
  .array(document(stepFields).refine(callsOneThing, ONE_THING), { error: STEPS })
  .min(1, STEPS)
  .max(MAX_STEPS, `must be at most ${MAX_STEPS} steps`);

/** `{steps}`, or one bare step, which is wrapped. */
export const checkSchema = document({ steps: steps.optional(), ...stepFields })
  .refine((check) => check.steps ?? callsOneThing(check), ONE_THING)
  .refine(
    (check) => !check.steps || !Object.keys(stepFields).some((key) => key in check),
    "takes 'steps' or one bare step, not both",
  )
  .refine((check) => (check.steps?.at(-1) ?? check).predicate, 'the last check step needs a predicate')
  .transform((check): Check => (check.steps ? (check as Check) : { steps: [check] }));
