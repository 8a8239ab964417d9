import { z } from 'zod';
import type { Route } from '../route.ts';
import { AUTOMATIONS_PATH, WEBHOOK_TOKEN_QUERY } from './addresses.ts';
import { RUN_STATUSES } from './names.ts';
import { automationChangeSchema, newAccountSchema, newAutomationSchema, sampleSchema } from './schema.ts';
import {
  automationViewSchema,
  deliveryViewSchema,
  runFileSchema,
  runViewSchema,
  sharedRunViewSchema,
  trialSchema,
} from './views.ts';

const ACCOUNTS = `${AUTOMATIONS_PATH}/accounts`;
const ONE = `${AUTOMATIONS_PATH}/:id`;
const RUN = `${ONE}/runs/:runId`;
const LIMIT = 'must be a whole number from 1 to 200';

export const paging = z.object({
  limit: z.coerce.number(LIMIT).int(LIMIT).min(1, LIMIT).max(200, LIMIT).default(50),
  cursor: z
    .string()
    .regex(/^\d{1,15}$/, "must be the previous page's `next`")
    .optional(),
});
export const next = z.string().nullable().describe('The `cursor` of the next page.');
const token = z.object({
  [WEBHOOK_TOKEN_QUERY]: z.string().optional().describe('The secret, in place of the bearer.'),
});

const withSecret = z.object({
  automation: automationViewSchema,
  webhookSecret: z.string().nullable().describe('Shown once. Null when this call made none.'),
});
const oneRun = z.object({ run: runViewSchema });
const queued = z.object({ queued: z.int() });
const received = queued.extend({ joined: z.int().optional().describe("How many groups' runs the call joined.") });
const queuedRun = queued.extend(oneRun.shape);

const accountToken = z.object({ name: z.string(), token: z.string().describe("The account's bearer, shown once.") });

export const managementRoutes = {
  createAccount: {
    method: 'POST',
    path: ACCOUNTS,
    summary: 'Create an account',
    access: 'token',
    body: newAccountSchema,
    response: accountToken,
    status: 201,
  },
  rotateAccountToken: {
    method: 'POST',
    path: `${ACCOUNTS}/:name/token`,
    summary: "Replace an account's bearer",
    access: 'token',
    response: accountToken,
  },
  createAutomation: {
    method: 'POST',
    path: AUTOMATIONS_PATH,
    summary: 'Create an automation',
    access: 'account',
    body: newAutomationSchema,
    response: withSecret,
    status: 201,
  },
  listAutomations: {
    method: 'GET',
    path: AUTOMATIONS_PATH,
    summary: "List the account's automations, newest first",
    access: 'account',
    query: paging.extend({
      failing: z.literal('true', "must be 'true'").optional().describe('Only those with a `failure`.'),
    }),
    response: z.object({
      automations: z.array(automationViewSchema),
      next,
      agents: z.array(z.string()).describe('The names that `agent` may take.'),
      receivers: z.array(z.string()).describe('The prefixes under which `onFinish` may post.'),
    }),
  },
  rotateGithubSecret: {
    method: 'POST',
    path: `${AUTOMATIONS_PATH}/github-secret`,
    summary: "Replace the secret of the account's GitHub address",
    access: 'account',
    response: z.object({ webhookUrl: z.string(), webhookSecret: z.string() }),
  },
  getAutomation: {
    method: 'GET',
    path: ONE,
    summary: 'Read an automation',
    access: 'account',
    response: z.object({ automation: automationViewSchema }),
  },
  updateAutomation: {
    method: 'PATCH',
    path: ONE,
    summary: 'Change, pause or resume an automation',
    access: 'account',
    body: automationChangeSchema,
    response: withSecret,
  },
  deleteAutomation: {
    method: 'DELETE',
    path: ONE,
    summary: 'Delete an automation and its runs',
    access: 'account',
    status: 204,
  },
  rotateWebhookSecret: {
    method: 'POST',
    path: `${ONE}/webhook-secret`,
    summary: "Replace a webhook's secret",
    access: 'account',
    response: withSecret,
  },
  runAutomation: {
    method: 'POST',
    path: `${ONE}/run`,
    summary: 'Start a run by hand',
    access: 'account',
    response: queuedRun,
    status: 202,
  },
  tryAutomation: {
    method: 'POST',
    path: `${ONE}/try`,
    summary: 'Show what a sample call would do, with no run',
    access: 'account',
    body: sampleSchema,
    response: trialSchema,
  },
  dismissFailures: {
    method: 'POST',
    path: `${ONE}/dismiss-failures`,
    summary: "Mark an automation's failures so far as seen",
    access: 'account',
    response: z.object({ automation: automationViewSchema }),
  },
  listDeliveries: {
    method: 'GET',
    path: `${ONE}/deliveries`,
    summary: 'List recent calls that made no run, newest first',
    access: 'account',
    response: z.object({ deliveries: z.array(deliveryViewSchema) }),
  },
  listRuns: {
    method: 'GET',
    path: `${ONE}/runs`,
    summary: 'List runs, newest first',
    access: 'account',
    query: paging.extend({
      status: z.enum(RUN_STATUSES, `must be one of ${RUN_STATUSES.join(', ')}`).optional(),
      post: z
        .literal('failing', "must be 'failing'")
        .optional()
        .describe('Only runs whose last attempt to post the result failed.'),
    }),
    response: z.object({ runs: z.array(runViewSchema), next }),
  },
  getRun: { method: 'GET', path: RUN, summary: 'Read a run', access: 'account', response: oneRun },
  getRunFile: {
    method: 'GET',
    path: `${RUN}/files/:number`,
    summary: "Read a file that a run's agent gave",
    access: 'account',
    response: z.object({ file: runFileSchema.extend({ base64: z.string() }) }),
  },
  cancelRun: { method: 'POST', path: `${RUN}/cancel`, summary: 'Cancel a run', access: 'account', response: oneRun },
  replayRun: {
    method: 'POST',
    path: `${RUN}/replay`,
    summary: "Start a new run with this run's payload",
    access: 'account',
    response: queuedRun,
    status: 202,
  },
} as const satisfies Record<string, Route>;

/** All that the webhook port serves. */
export const webhookRoutes = {
  callWebhook: {
    method: 'POST',
    path: `${ONE}/webhook`,
    summary: 'Start a run, with any body as its payload',
    access: 'webhook',
    query: token,
    response: received,
    status: 202,
  },
  getWebhookRun: {
    method: 'GET',
    path: `${ONE}/webhook/runs/:runId`,
    summary: "Read a run's status, as its sender",
    access: 'webhook',
    query: token.extend({
      wait: z.coerce
        .number('must be a number of seconds')
        .min(0)
        .max(60, 'must be at most 60')
        .default(0)
        .describe('Seconds to wait for the run to finish.'),
    }),
    response: z.object({ run: sharedRunViewSchema }),
  },
  callGithubWebhook: {
    method: 'POST',
    path: `${AUTOMATIONS_PATH}/github/:accountId/webhook`,
    summary: 'Start a run of each automation that a signed GitHub event matches',
    access: 'webhook',
    response: received,
    status: 202,
  },
} as const satisfies Record<string, Route>;

export const automationRoutes = { ...managementRoutes, ...webhookRoutes } as const;
