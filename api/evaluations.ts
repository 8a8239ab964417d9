// Evaluations: their shapes and routes. They are served, and refuse, as the automations' routes do.
import { z } from 'zod';
import { document } from '../lib/issues.ts';
import { outcome } from '../tasks/shapes.ts';
import { name } from '../triggers/schema/fields.ts';
import { AUTOMATIONS_PATH } from './automations/addresses.ts';
import { next, paging } from './automations/routes.ts';
import { count, DEFAULT_LIMITS, limitsSchema } from './automations/schema.ts';
import { runViewSchema } from './automations/views.ts';
import { DEFAULT_ENV } from './env-document.ts';
import type { Route } from './route.ts';

export const EVALUATIONS_PATH = '/api/evaluations';
/** The paths that the automations' middleware serves. Their errors have a code. */
export const CODED_PATHS = new RegExp(`^(${AUTOMATIONS_PATH}|${EVALUATIONS_PATH})([/?]|$)`);
/** Tasks times attempts. */
export const MAX_EVALUATION_ATTEMPTS = 50_000;

const text = z.string();
const RETRIES = 'must be a whole number from 0 to 10';

const newEvaluation = document({
  agent: name().describe('An agent named in the config file'),
  env: name().default(DEFAULT_ENV),
  tasks: z.array(name()).default([]).describe('A name with variants stands for all of them, and none for every task'),
  attempts: count(100).default(1).describe('At each task'),
  retries: z.int(RETRIES).min(0, RETRIES).max(10, RETRIES).default(2).describe('Of each attempt that is invalid'),
  concurrency: limitsSchema.shape.concurrency.default(DEFAULT_LIMITS.concurrency),
});

const evaluation = z.object({
  id: text,
  agent: text,
  env: text,
  tasks: z.int().describe('How many. Each variant counts as one'),
  attempts: z.int().describe('At each task'),
  retries: z.int(),
  concurrency: z.int(),
  status: z.enum(['running', 'finished', 'cancelled']),
  counts: z
    .object({
      queued: z.int(),
      running: z.int(),
      pass: z.int(),
      fail: z.int(),
      invalid: z.int(),
      cancelled: z.int(),
    })
    .describe('Attempts by state. They add up to tasks times attempts'),
  retried: z.int().describe('How many runs were invalid, and were replaced by another'),
  createdAt: text,
  finishedAt: text.nullable(),
});

const attempt = z.object({
  attempt: z.int().describe('From 1'),
  state: z.enum(['queued', 'running', ...outcome.options, 'cancelled']),
  retried: z.int().describe('How many invalid runs came before this one'),
  runId: text,
  rolloutId: text.nullable().describe('Set once the agent is called'),
  episodeId: text.nullable().describe('Null until it ends, and if it was not graded'),
  error: runViewSchema.shape.error,
});

const statistics = z.object({
  passRate: z.number().nullable().describe("The mean of the tasks' pass rates. Null if no attempt is valid"),
  interval: z.object({ low: z.number(), high: z.number() }).nullable().describe('95%, clustered by task'),
  passHatK: z
    .array(z.object({ k: z.int(), value: z.number(), tasks: z.int().describe('Those with k valid attempts') }))
    .describe('The chance that k attempts at a task all pass'),
  metrics: z.array(z.object({ name: text, held: z.int(), of: z.int() })),
  failedChecks: z.array(z.object({ task: text, wanted: text, count: z.int() })).describe('The ten commonest'),
});

const results = z.object({
  evaluation,
  statistics,
  tasks: z.array(z.object({ task: text, attempts: z.array(attempt) })),
});

const one = { access: 'token', path: `${EVALUATIONS_PATH}/:id`, response: z.object({ evaluation }) } as const;

export const EVALUATION_ROUTES = {
  createEvaluation: {
    ...one,
    method: 'POST',
    path: EVALUATIONS_PATH,
    summary: 'Start an evaluation of an agent on tasks',
    body: newEvaluation,
    status: 201,
  },
  listEvaluations: {
    ...one,
    method: 'GET',
    path: EVALUATIONS_PATH,
    summary: 'List evaluations, newest first',
    query: paging,
    response: z.object({ evaluations: z.array(evaluation), next }),
  },
  getEvaluation: { ...one, method: 'GET', summary: "Read an evaluation's progress" },
  evaluationResults: {
    ...one,
    method: 'GET',
    path: `${one.path}/results`,
    summary: "Read an evaluation's statistics and attempts so far",
    response: results,
  },
  cancelEvaluation: {
    ...one,
    method: 'POST',
    path: `${one.path}/cancel`,
    summary: 'Cancel the attempts that have not ended',
  },
  deleteEvaluation: {
    access: 'token',
    method: 'DELETE',
    path: one.path,
    summary: 'Delete an evaluation. Its episodes stay',
    status: 204,
  },
} as const satisfies Record<string, Route>;

export type NewEvaluation = z.output<typeof newEvaluation>;
export type Evaluation = z.output<typeof evaluation>;
export type EvaluationAttempt = z.output<typeof attempt>;
export type Statistics = z.output<typeof statistics>;
export type EvaluationResults = z.output<typeof results>;
