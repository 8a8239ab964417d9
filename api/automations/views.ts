import { z } from 'zod';
import { gradeShape } from '../../tasks/shapes.ts';
import { automationTriggerSchema, limitsSchema } from './schema.ts';

const time = z.iso.datetime();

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
  paused: z.boolean(),
  managed: z.boolean().describe('The config file defines it.'),
  rotatable: z.boolean().describe('Its secret is one that Stagecue can replace.'),
  webhookUrl: z.string().nullable(),
  waiting: z.int().describe('Runs that wait for a slot.'),
  createdAt: time,
  updatedAt: time,
});

export const RUN_STATUSES = ['queued', 'starting', 'running', 'succeeded', 'failed', 'cancelled'] as const;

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

export const runViewSchema = z.object({
  id: z.string(),
  automationId: z.string(),
  number: z.int().describe("The run's place in its automation's order, from 1."),
  workflowId: z.string(),
  status: z.enum(RUN_STATUSES),
  cause: z.enum(['webhook', 'github', 'schedule', 'manual']),
  replayOf: z.string().nullable(),
  rolloutId: z.string().nullable(),
  createdAt: time,
  startedAt: time.nullable(),
  finishedAt: time.nullable(),
  payloadBytes: z.int().nullable(),
  resent: z.int().describe('How often its key came again.'),
  attempts: z.int().describe('How often a worker took it up.'),
  cancelRequested: z.boolean(),
  result: z
    .union([z.string(), rolloutResultSchema])
    .nullable()
    .describe("The agent's answer, or with an env the settle report. With a task, that has the grade."),
  resultTruncated: z.boolean(),
  error: runErrorSchema.nullable(),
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
  ]),
  detail: z.string().nullable(),
  payloadBytes: z.int().nullable(),
  runId: z.string().nullable(),
});

export const automationErrorSchema = z.object({ error: z.string(), message: z.string().optional() });

export type AutomationView = z.output<typeof automationViewSchema>;
export type RunView = z.output<typeof runViewSchema>;
export type SharedRunView = z.output<typeof sharedRunViewSchema>;
export type DeliveryView = z.output<typeof deliveryViewSchema>;
export type RunError = z.output<typeof runErrorSchema>;
export type RunCause = RunView['cause'];
