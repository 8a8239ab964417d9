import { z } from 'zod';
import { gradeShape } from '../../tasks/shapes.ts';
import { RUN_STATUSES } from './names.ts';
import { automationTriggerSchema, limitsSchema, onFinishSchema } from './schema.ts';

const time = z.iso.datetime();

const failureSchema = z.object({
  at: time,
  message: z.string(),
  runId: z.string().nullable(),
  dismissible: z.boolean().describe('False for one that lasts until its cause is gone.'),
});

export const automationViewSchema = z.object({
  id: z.string(),
  name: z.string(),
  prompt: z.string(),
  agent: z.string(),
  trigger: automationTriggerSchema,
  limits: limitsSchema,
  env: z.string().nullable(),
  task: z.string().nullable(),
  shareResult: z.boolean(),
  onFinish: onFinishSchema.nullable(),
  keepDays: z.int(),
  paused: z.boolean(),
  managed: z.boolean().describe('The config file defines it.'),
  rotatable: z.boolean().describe('Its secret is one that Stagecue can replace.'),
  webhookUrl: z.string().nullable(),
  waiting: z.int().describe('Runs that wait for a slot.'),
  scheduleInWords: z.string().nullable(),
  nextRunAt: time.nullable().describe('Null unless it has a schedule and is not paused.'),
  nextRuns: z.array(time).describe('The next three.'),
  awaitsSecret: z.boolean().describe('Its sender issues the secret, and `signingSecret` has not been set.'),
  warnings: z.array(z.string()).describe('Settings that were taken, but will probably not do what was meant.'),
  refused: z
    .object({ count: z.int(), lastAt: time, lastCause: z.string() })
    .nullable()
    .describe('Calls to its address with a wrong secret or signature, or none.'),
  failure: failureSchema.nullable().describe('The newest that is neither over nor dismissed.'),
  createdAt: time,
  updatedAt: time,
});

const runErrorSchema = z.object({
  code: z.enum([
    'agent-failed',
    'agent-unreachable',
    'agent-timeout',
    'outcome-unknown',
    'unknown-agent',
    'task-too-long',
    'rollout-failed',
    'rollout-invalid',
  ]),
  message: z.string(),
});

const rolloutResultSchema = z.object({
  valid: z.boolean(),
  problems: z.unknown(),
  triggers: z.unknown(),
  sites: z.unknown(),
  shared: z.array(z.string()).describe('The upstreams that the rollout shares with other envs.'),
  agentResult: z.string().nullable(),
  ...gradeShape.partial().shape,
});

const waitSchema = z.object({
  reason: z.enum(['paused', 'group', 'hourly-limit', 'concurrency', 'worker', 'retry']),
  message: z.string(),
  nextTryAt: time.nullable(),
});

const postAttemptSchema = z.object({
  at: time,
  url: z.string(),
  status: z.int().nullable().describe('Null if no answer came.'),
  error: z.string().nullable(),
});

const resultPostSchema = z.object({
  status: z.enum(['pending', 'delivered', 'failed', 'cancelled']),
  nextTryAt: time.nullable(),
  attempts: z.array(postAttemptSchema),
});

export const runFileSchema = z.object({ number: z.int(), name: z.string(), mediaType: z.string(), bytes: z.int() });

export const runViewSchema = z.object({
  id: z.string(),
  automationId: z.string(),
  number: z.int().describe("The run's place in its automation's order, from 1."),
  workflowId: z.string(),
  status: z.enum(RUN_STATUSES),
  cause: z.enum(['webhook', 'github', 'schedule', 'manual']),
  replayOf: z.string().nullable(),
  replayOfNumber: z.int().nullable(),
  rolloutId: z.string().nullable(),
  createdAt: time,
  startedAt: time.nullable(),
  finishedAt: time.nullable(),
  payloadBytes: z.int().nullable(),
  calls: z.int().describe('More than 1 if a group of calls shares it.'),
  wait: waitSchema.nullable().describe('Why no agent is at work on it.'),
  resent: z.int().describe('How often its key came again.'),
  attempts: z.int().describe('How often a worker took it up.'),
  cancelRequested: z.boolean(),
  result: z
    .union([z.string(), rolloutResultSchema])
    .nullable()
    .describe("The agent's answer, or with an env the settle report. With a task, that has the grade."),
  resultTruncated: z.boolean(),
  files: z.array(runFileSchema).describe('Those that an A2A agent gave.'),
  error: runErrorSchema.nullable(),
  onFinish: resultPostSchema.nullable().describe('The post of its result.'),
});

/** What a webhook's secret may read. The result and the error's message need `shareResult`. */
export const sharedRunViewSchema = runViewSchema
  .pick({ id: true, status: true, createdAt: true, startedAt: true, finishedAt: true })
  .extend({
    result: runViewSchema.shape.result.optional(),
    resultTruncated: z.boolean().optional(),
    error: runErrorSchema.partial({ message: true }).nullable(),
  });

/** A call that made no run. */
export const deliveryViewSchema = z.object({
  at: time,
  reason: z.enum([
    'too-large',
    'invalid-utf8',
    'filtered',
    'paused',
    'key-reused',
    'backlog-full',
    'handshake',
    'expired',
    'unmatched',
    'rate-limited',
  ]),
  detail: z.string().nullable(),
  payloadBytes: z.int().nullable(),
  runId: z.string().nullable(),
});

export const trialSchema = z.object({
  passes: z.boolean().describe('Whether the call would reach a run, were it rightly signed and the automation active.'),
  reason: z.string().nullable().describe('Why it would not, or why there is no task.'),
  group: z.string().nullable().describe('Its value at `trigger.group.by`, as JSON.'),
  task: z.string().nullable().describe("What the agent would get. ROLLOUT stands for a rollout's id."),
});

export const automationErrorSchema = z.object({ error: z.string(), message: z.string().optional() });

export type AutomationView = z.output<typeof automationViewSchema>;
export type RunView = z.output<typeof runViewSchema>;
export type SharedRunView = z.output<typeof sharedRunViewSchema>;
export type DeliveryView = z.output<typeof deliveryViewSchema>;
export type Trial = z.output<typeof trialSchema>;
export type RunFile = z.output<typeof runFileSchema>;
export type PostAttempt = z.output<typeof postAttemptSchema>;
export type RunError = z.output<typeof runErrorSchema>;
export type RunCause = RunView['cause'];
