// A task as it is written, and as it is once its params are filled in.
import { z } from 'zod';
import { document, LOSES_DIGITS, losesDigits, type Path } from '../lib/issues.ts';
import { method, name, sendsOneBody, siteRequest, templatedObject } from '../triggers/schema/fields.ts';
import { registrationFields } from '../triggers/schema/trigger.ts';
import { placeholdersIn } from '../triggers/templates.ts';
import { byKey, expectationSchema } from './expectations.ts';

const MAX_EXPECTATIONS = 200;
const MAX_STEPS = 1000;
export const MAX_VARIANTS = 100_000;

const PROMPT = 'must be the text that tells the agent what to do';
const ALLOW = 'must be <site>.<collection> or <site>.<collection>.<field>';
const list = <T extends z.ZodType>(item: T, max: number) => z.array(item).max(max, `must be at most ${max} entries`);

const prompt = z.string(PROMPT).regex(/\S/, PROMPT);
const params = z.record(
  z.string().regex(/^(?!__proto__$)[\p{L}\p{N}_-]+$/u, 'must be a name of letters, digits, underscores and hyphens'),
  z.unknown(),
);
export type Params = z.infer<typeof params>;

export const writtenTask = document({
  prompt: prompt.describe('What the agent is asked to do.'),
  params: params.optional().describe('The default of each value that is written as ${params.<name>}.'),
  variants: list(z.record(z.string(), z.unknown()), MAX_VARIANTS)
    .min(1, 'must have at least one row')
    .optional()
    .describe('Each row overrides params, and is the task <name>/<row from 0>.'),
  data: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("By site, what it starts with in place of the site's seed."),
  triggers: z.array(z.unknown()).optional().describe("Added to the env's."),
  expect: z.array(z.unknown()).optional().describe('What must hold for a pass.'),
  allow: z.array(z.string()).optional().describe('Collections in which other changes by the agent are fine.'),
  solution: z.array(z.unknown()).optional().describe('Steps that pass the task, played as the agent.'),
});
export type TaskSpec = z.infer<typeof writtenTask>;

const AS_THE_AGENT = 'is not valid in a solution, which is played as the agent';
const misplaced = { as: AS_THE_AGENT, verify: AS_THE_AGENT, if: AS_THE_AGENT, delay: AS_THE_AGENT };

const stepSchema = byKey({
  type: z.discriminatedUnion(
    'type',
    [
      document({ type: z.literal('http'), method, ...siteRequest }, misplaced).check(sendsOneBody),
      document({ type: z.literal('tool'), tool: name(), args: templatedObject.optional() }, misplaced),
    ],
    "must be 'http' or 'tool'",
  ),
  answer: document({ answer: z.string('must be a string; put it in quotes') }),
});

/** The strings of an `http` or `tool` step are templates, as an action's are: render them with no values. */
export type SolutionStep = z.output<typeof stepSchema>;

const seed = z
  .record(z.string(), z.unknown(), "must be an object with the site's data")
  .refine((data) => !losesDigits(data), `${LOSES_DIGITS}; write it as a string`);

const filledFields = document({
  prompt,
  params,
  data: z.record(name(), seed).default({}),
  triggers: registrationFields.triggers.default([]),
  expect: list(expectationSchema, MAX_EXPECTATIONS).default([]),
  allow: z.array(name().regex(/^[^.]+\../, ALLOW)).default([]),
  solution: list(stepSchema, MAX_STEPS).optional(),
});
export type Task = z.output<typeof filledFields>;

function checkAsWhole({ expect, solution = [] }: Task, ctx: z.RefinementCtx): void {
  const refuse = (path: Path, message: string): void => ctx.addIssue({ code: 'custom', path: [...path], message });
  function requireValues(templates: unknown, bound: unknown[], path: Path): void {
    const lacking = placeholdersIn(templates).find(
      (each) => each.source ?? !(each.isEscaped || bound.includes(each.name)),
    );
    if (lacking) refuse(path, `\${${lacking.name}} has no value here; a param is written \${params.<name>}`);
  }
  for (const [index, step] of solution.entries()) {
    if ('type' in step) {
      const { path, query, body, headers, form, form_from, args } = step as Record<string, unknown>;
      requireValues([path, query, body, headers, form, form_from, args], [], ['solution', index]);
    } else if (index < solution.length - 1) refuse(['solution', index], 'is an answer, so it must be the last step');
  }
  for (const [index, each] of expect.entries()) {
    if (each.metric !== undefined && expect.findIndex(({ metric }) => metric === each.metric) < index)
      refuse(['expect', index, 'metric'], 'is the name of an earlier metric');
    if ('same_as_solution' in each && solution.length === 0)
      refuse(['expect', index, 'same_as_solution'], "requires a 'solution'");
    const steps = 'check' in each ? each.check.steps : [];
    for (const [at, { args, http }] of steps.entries()) {
      const bound = steps.slice(0, at).map(({ bind }) => bind);
      requireValues([args, http], bound, ['expect', index, 'check']);
    }
  }
}

export const filledTask: z.ZodType<Task> = filledFields.check(
  z.superRefine(checkAsWhole, { when: ({ issues }) => issues.length === 0 }),
);
