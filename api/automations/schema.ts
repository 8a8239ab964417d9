import { z } from 'zod';
import { document, parsedBy } from '../../lib/issues.ts';
import { name } from '../../triggers/schema/fields.ts';
import { parseDuration, SECOND } from '../../triggers/time/instants.ts';
import { calendarsOf, ianaName } from './cron.ts';
import { filterSchema, parseFilterKey } from './filter.ts';
import { RUN_ENDS } from './names.ts';
import { postUrl } from './receivers.ts';

export { DEFAULT_LIMITS } from './names.ts';

export const SENDERS = ['github', 'gitlab', 'sentry', 'stripe', 'slack', 'linear', 'shopify', 'standard'] as const;
export const MAX_LIMITS = { concurrency: 256, perHour: 100_000_000, backlog: 10_000_000 } as const;
export const MAX_PROMPT_CHARS = 50_000;

const WINDOW = 'must be an ISO-8601 duration from PT1S to P1D, such as PT5M';
const KEEP_DAYS = 'must be a whole number of days from 7 to 36500';

function requireWindow(text: string): void {
  const seconds = parseDuration(text) / SECOND;
  if (seconds < 1 || seconds > 86_400) throw new Error(WINDOW);
}

const group = document({
  by: parsedBy(parseFilterKey).max(200).describe('`body.<path>` or `headers.<name>`.'),
  window: parsedBy(requireWindow, WINDOW).describe("How long after a group's first call its run starts."),
})
  .optional()
  .describe('Calls with the same value at `by` share one run.');

export const onFinishSchema = document({
  url: postUrl.describe("Under the prefix of one of the config's receivers."),
  events: z
    .array(z.enum(RUN_ENDS, `must be one of ${RUN_ENDS.join(', ')}`))
    .min(1, 'must name at least one event')
    .optional()
    .describe('All three by default.'),
});

const isBase64Secret = (secret: string): boolean => /^(whsec_)?[A-Za-z0-9+/]+={0,2}$/.test(secret);

const webhookTrigger = document({
  type: z.literal('webhook'),
  sender: z
    .enum(SENDERS, `must be one of ${SENDERS.join(', ')}`)
    .optional()
    .describe("Checks this sender's signature in place of the bearer."),
  signingSecret: z
    .string()
    .trim()
    .regex(/^[\x20-\x7e]{8,1000}$/, 'must be 8 to 1,000 printable ASCII characters')
    .optional()
    .meta({ writeOnly: true, description: 'A secret that the sender issued.' }),
  filter: filterSchema.optional(),
  group,
}).superRefine(({ sender, signingSecret }, ctx) => {
  const refuse = (message: string): void => ctx.addIssue({ code: 'custom', path: ['signingSecret'], message });
  if (signingSecret === undefined) return;
  if (!sender) refuse('requires a sender');
  if (sender === 'standard' && !isBase64Secret(signingSecret)) refuse('must be whsec_ followed by base64');
});

const scheduleTrigger = document({
  type: z.literal('schedule'),
  cron: parsedBy(calendarsOf).max(200),
  timezone: parsedBy((zone) => {
    try {
      ianaName(zone);
    } catch {
      throw new Error(`must be an IANA time zone such as Europe/Oslo, not '${zone}'`);
    }
  }).default('UTC'),
});

const githubTrigger = document({
  type: z.literal('github'),
  repo: name().regex(/^[\w.-]+\/[\w.-]+$/, 'must be owner/name'),
  event: name().regex(/^[a-z_\d]+(\.[a-z_\d]+)?$/, 'must be an event such as push, or issues.opened for one action'),
  labels: z.array(name()).max(100).optional().describe('At least one must be on the issue or pull request.'),
  branch: name().optional(),
  group,
});

export const automationTriggerSchema = z.discriminatedUnion('type', [webhookTrigger, scheduleTrigger, githubTrigger], {
  error: "must be given as {type: 'webhook'}, {type: 'schedule', …} or {type: 'github', …}",
});

export const count = (most: number): z.ZodInt => {
  const error = `must be a whole number from 1 to ${most}`;
  return z.int(error).min(1, error).max(most, error);
};

const limits = {
  concurrency: count(MAX_LIMITS.concurrency),
  perHour: count(MAX_LIMITS.perHour),
  backlog: count(MAX_LIMITS.backlog),
};
export const limitsSchema = z.object(limits);

const settings = {
  prompt: z
    .string()
    .regex(/^$|\S/, 'must not be only spaces')
    .max(MAX_PROMPT_CHARS, `must be at most ${MAX_PROMPT_CHARS} characters`)
    .refine((text) => !text.includes('\0') && !/\p{Surrogate}/u.test(text), 'must be valid Unicode without NUL')
    .optional()
    .describe('Required unless there is a task.'),
  agent: name().describe("An agent named in the operator's config."),
  trigger: automationTriggerSchema,
  limits: document(limitsSchema.partial().shape).optional(),
  env: name().nullable().optional().describe("Each run gets a fresh rollout of this env. Operator's account only."),
  task: name().nullable().optional().describe("One of the env's tasks, which each run attempts and is graded on."),
  shareResult: z.boolean().optional().describe("Lets the webhook's secret read a run's result."),
  onFinish: onFinishSchema.nullable().optional().describe('Posts each run that ends, signed as Standard Webhooks.'),
  // Senders repeat a call for up to three days, and only its run shows that it came before.
  keepDays: z
    .int(KEEP_DAYS)
    .min(7, KEEP_DAYS)
    .max(36_500, KEEP_DAYS)
    .optional()
    .describe('How long a finished run and its key are kept.'),
  paused: z.boolean().optional(),
};

/** The key that an automation lacks, and why it needs it. */
export function missingSetting({
  prompt,
  env,
  task,
}: Pick<AutomationChange, 'prompt' | 'env' | 'task'>): [string, string] | undefined {
  if (task) return env ? undefined : ['env', 'is required with a task'];
  return prompt ? undefined : ['prompt', 'is required'];
}

function requireComplete(given: Parameters<typeof missingSetting>[0], ctx: z.RefinementCtx): void {
  const missing = missingSetting(given);
  if (missing) ctx.addIssue({ code: 'custom', path: [missing[0]], message: missing[1] });
}

export const newAccountSchema = document({
  name: name().regex(/^\w[\w.@-]*$/, 'must be letters, digits and _ . @ -'),
});

export const newAutomationSchema = document({ name: name(), ...settings }).superRefine(requireComplete);
export const automationChangeSchema = document(z.object({ name: name(), ...settings }).partial().shape);

export const sampleSchema = document({
  body: z.unknown().optional().describe('Text as it is; any other value as JSON.'),
  headers: z.record(z.string(), z.string().max(8192)).optional(),
});

/** The config file's `automations` key. */
export const automationsSchema = z.record(name(), document(settings).superRefine(requireComplete));

export type SenderName = (typeof SENDERS)[number];
export type AutomationTrigger = z.output<typeof automationTriggerSchema>;
export type OnFinish = z.output<typeof onFinishSchema>;
export type Sample = z.output<typeof sampleSchema>;
export type Limits = z.output<typeof limitsSchema>;
export type NewAutomation = z.output<typeof newAutomationSchema>;
export type AutomationChange = z.output<typeof automationChangeSchema>;
export type ConfiguredAutomations = z.output<typeof automationsSchema>;
