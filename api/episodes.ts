// Tasks, finishing and episodes: their shapes and routes.
import { z } from 'zod';
import { document } from '../lib/issues.ts';
import { gradeShape, outcome } from '../tasks/shapes.ts';
import { name } from '../triggers/schema/fields.ts';
import { nullsDropped } from '../triggers/schema/trigger.ts';
import { pageSize, patience } from './requests.ts';
import type { Route } from './route.ts';
import { ok, settleReport, timelineEvent } from './shapes.ts';

const MAX_ANSWER_LENGTH = 1024 * 1024;
const text = z.string();

const episodeSummary = z.object({
  id: text.describe("The rollout's id, or another for a run that a reset ended"),
  env: text.describe("The env's id, or the rollout's parent's"),
  task: text.nullable(),
  labels: z.record(text, text),
  ended_by: z.enum(['finish', 'expiry', 'reset']),
  ended_at: text,
  valid: z.boolean(),
  outcome: outcome.nullable().describe('Null if it was not graded'),
  reward: gradeShape.shape.reward,
  metrics: gradeShape.shape.metrics,
});

const finished = episodeSummary.extend({ ...settleReport.shape, checks: gradeShape.shape.checks });

const episode = finished.extend({
  prompt: text.nullable(),
  params: z.record(text, z.unknown()),
  answer: text.nullable(),
  events: z.array(timelineEvent).describe('The firing log'),
  events_dropped: z.int().describe('How many of its first events were not kept'),
});

const filter = document({
  env: name().optional(),
  task: name().optional(),
  outcome: z.enum(outcome.options, "must be 'pass', 'fail' or 'invalid'").optional(),
  label: name().includes('=', 'must be <name>=<value>').optional(),
  cursor: text.regex(/^\d{1,15}$/, "must be the previous page's `next`").optional(),
  limit: pageSize(1000),
});

const taskCheck = z.object({
  task: text,
  faults: z.array(text).describe('How the task is broken. Empty if it is sound'),
  plays: z.int().describe('How many rollouts were played'),
});

const token = { access: 'token' } as const;

export const EPISODE_ROUTES = {
  listTasks: {
    ...token,
    method: 'GET',
    path: '/api/envs/:id/tasks',
    summary: "An env's tasks",
    response: z.object({
      tasks: z.array(z.object({ name: text, prompt: text, variants: z.int().describe('0 if it has none') })),
    }),
  },
  checkTask: {
    ...token,
    method: 'POST',
    path: '/api/envs/:id/tasks/check',
    summary: 'Play one task with no model, and say how it is broken',
    body: document({ task: name() }),
    waitSeconds: 3600,
    response: taskCheck,
  },
  finish: {
    ...token,
    method: 'POST',
    path: '/envs/:id/finish',
    summary: 'Close a rollout, grade it, keep its episode and free it. Safe to repeat',
    body: nullsDropped(
      document({
        answer: text.max(MAX_ANSWER_LENGTH, `must be at most ${MAX_ANSWER_LENGTH} characters`).optional(),
        ...patience.shape,
      }),
    ),
    waitSeconds: 300,
    response: finished,
  },
  listEpisodes: {
    ...token,
    method: 'GET',
    path: '/api/episodes',
    summary: 'Episodes, newest first. Takes env, task, outcome, label, cursor and limit',
    query: filter,
    response: z.object({ episodes: z.array(episodeSummary), next: text.nullable() }),
  },
  getEpisode: { ...token, method: 'GET', path: '/api/episodes/:id', summary: 'One episode', response: episode },
  episodeTrajectory: {
    ...token,
    method: 'GET',
    path: '/api/episodes/:id/trajectory',
    summary: "An episode's trajectory, as JSON lines",
  },
  deleteEpisode: { ...token, method: 'DELETE', path: '/api/episodes/:id', summary: 'Delete an episode', response: ok },
} as const satisfies Record<string, Route>;

export type EpisodeSummary = z.infer<typeof episodeSummary>;
export type Finished = z.infer<typeof finished>;
export type Episode = z.infer<typeof episode>;
export type EpisodeFilter = z.infer<typeof filter>;
export type TaskCheck = z.infer<typeof taskCheck>;
