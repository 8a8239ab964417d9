import { z } from 'zod';
import { registrationSchema } from '../triggers/schema/trigger.ts';
import { problem, verdict } from '../triggers/shapes.ts';
import { envSchema, rolloutSchema } from './env-document.ts';
import { EPISODE_ROUTES } from './episodes.ts';
import * as requests from './requests.ts';
import type { Route } from './route.ts';
import * as shapes from './shapes.ts';

const open = { access: 'open', perEnv: true } as const;
const control = { access: 'token', perEnv: true } as const;
const global = { access: 'token' } as const;
const ids = z.array(z.string());
const anyObject = z.record(z.string(), z.unknown());
const rulesOfRole = shapes.roleRules.extend({ role: z.string() });
const listedEnv = shapes.envSummary.extend({
  created_at: z.string(),
  rollouts: z.int(),
  problems: z.object({ count: z.int(), first: problem }).optional().describe('Absent if none is known'),
});

export const TRIGGER_ROUTES = {
  register: {
    ...control,
    method: 'POST',
    path: '/triggers/register',
    summary: 'Add triggers, all or none',
    body: registrationSchema,
    response: shapes.ok.extend({ added: ids, all: ids, warnings: ids.optional() }),
  },
  remove: {
    ...control,
    method: 'POST',
    path: '/triggers/remove',
    summary: 'Remove triggers, and cancel their fires',
    body: requests.removal,
    response: shapes.ok.extend({ removed: ids }),
  },
  clear: {
    ...control,
    method: 'POST',
    path: '/triggers/clear',
    summary: 'Remove every trigger, the executors and the firing log',
    response: shapes.ok,
  },
  configure: {
    ...control,
    method: 'POST',
    path: '/triggers/config',
    summary: 'Say whether fires of nl and notify triggers may overlap',
    body: requests.triggerSettings,
    response: shapes.ok.extend(shapes.settings.shape),
  },
  explain: {
    ...control,
    method: 'GET',
    path: '/triggers/explain',
    summary: "Each trigger's status in words, and its nearest misses",
    response: z.object({ triggers: z.array(shapes.explanation) }),
  },
  test: {
    ...control,
    method: 'POST',
    path: '/triggers/test',
    summary: 'Say what a request or tool call would fire, with no effect',
    body: requests.describedCall,
    response: z.object({ call: z.string(), triggers: z.array(verdict) }),
  },
} as const satisfies Record<string, Route>;

export const LOG_ROUTES = {
  state: {
    ...control,
    method: 'GET',
    path: '/triggers/state',
    summary: 'The triggers and the firing log',
    query: requests.stateQuery,
    response: shapes.triggerState,
  },
  trajectory: {
    ...control,
    method: 'GET',
    path: '/trajectory',
    summary: 'Tool calls, recorded requests and fires, as JSON lines',
  },
  timeline: {
    ...control,
    method: 'GET',
    path: '/timeline',
    summary: 'A page of the firing log with durations, and one of the trajectory: the latest, or those after a cursor',
    query: requests.timelineQuery,
    response: shapes.timeline,
  },
  takeNotifications: {
    ...control,
    method: 'POST',
    path: '/notifications/take',
    summary: 'Hand out what notify actions have queued',
    body: requests.take,
    response: z.object({ to: z.string(), until: z.string().nullable(), items: z.array(shapes.notification) }),
  },
} as const satisfies Record<string, Route>;

export const CLOCK_ROUTES = {
  time: {
    ...open,
    method: 'GET',
    path: '/clock/time',
    summary: 'The virtual time; 404 while the clock is unset',
    response: z.object({ virtual_time: z.string(), virtual_seconds_per_real_second: z.number() }),
  },
  clock: { ...control, method: 'GET', path: '/clock/state', summary: 'The clock', response: shapes.clockState },
  watchClock: {
    ...control,
    method: 'GET',
    path: '/clock/watch',
    summary: 'The clock, once its version is not `after`, or in 25 s',
    query: requests.watchQuery,
    response: shapes.clockState,
  },
  setTime: {
    ...control,
    method: 'PUT',
    path: '/clock/set-time',
    summary: 'Set the clock; rate 0 freezes it',
    body: requests.setTime,
    response: shapes.clockState,
  },
  advance: {
    ...control,
    method: 'PUT',
    path: '/clock/advance',
    summary: 'Move the clock forward to an instant, or by a duration',
    body: requests.advance,
    response: shapes.clockMoved,
  },
  setRate: {
    ...control,
    method: 'PUT',
    path: '/clock/set-rate',
    summary: "Change the clock's speed",
    body: requests.setRate,
    response: shapes.clockMoved,
  },
  next: {
    ...control,
    method: 'POST',
    path: '/clock/next',
    summary: 'Jump to the next due event, and answer when its fires have ended',
    body: requests.patience,
    waitSeconds: 300,
    response: shapes.clockMoved.extend({ advanced: z.boolean() }),
  },
  clearClock: {
    ...control,
    method: 'POST',
    path: '/clock/clear',
    summary: 'Unset the clock',
    response: shapes.ok.extend({ armed: z.literal(false) }),
  },
} as const satisfies Record<string, Route>;

export const TOOL_ROUTES = {
  step: {
    ...open,
    method: 'POST',
    path: '/step',
    summary: 'List or call tools without an MCP client',
    body: requests.step,
    response: anyObject,
  },
  mcp: {
    ...open,
    method: 'POST',
    path: '/mcp',
    summary: "The env's MCP servers, over streamable HTTP",
    body: z.unknown(),
  },
  mcpStream: { ...open, method: 'GET', path: '/mcp', summary: 'MCP messages that belong to no call' },
  mcpEnd: { ...open, method: 'DELETE', path: '/mcp', summary: 'End an MCP session', status: 204 },
  tools: {
    ...control,
    method: 'GET',
    path: '/state',
    summary: "Each server's tools, and the tool rules",
    response: shapes.toolState,
  },
  enableTools: {
    ...control,
    method: 'POST',
    path: '/tools/enable',
    summary: 'Let a role use tools',
    body: requests.ruleChange,
    response: rulesOfRole,
  },
  disableTools: {
    ...control,
    method: 'POST',
    path: '/tools/disable',
    summary: 'Keep tools from a role',
    body: requests.ruleChange,
    response: rulesOfRole,
  },
} as const satisfies Record<string, Route>;

export const CARD_ROUTES = {
  card: {
    ...open,
    method: 'GET',
    path: '/.well-known/agent-env.json',
    summary: "The env's card",
    response: anyObject,
  },
  dataPlane: {
    ...control,
    method: 'POST',
    path: '/agentenv',
    summary: "Relay a JSON-RPC data call to the env's only upstream",
    body: z.unknown(),
    response: anyObject,
  },
} as const satisfies Record<string, Route>;

export const LIFECYCLE_ROUTES = {
  listEnvs: {
    ...global,
    method: 'GET',
    path: '/api/envs',
    summary: 'Envs and rollouts. Takes parent, kind, search, failed, order, offset and limit',
    query: requests.envsQuery,
    response: z.object({
      envs: z.array(listedEnv),
      total: z.int().describe('How many match, whatever the offset and limit'),
    }),
  },
  getEnv: { ...global, method: 'GET', path: '/api/envs/:id', summary: 'One env', response: shapes.envDetail },
  envStatus: {
    ...global,
    method: 'GET',
    path: '/api/envs/:id/status',
    summary: 'Its problems so far and what is running, without waiting for anything',
    response: shapes.envStatus,
  },
  putEnv: {
    ...global,
    method: 'PUT',
    path: '/api/envs/:id',
    summary: 'Create an env (201), or bring it in line with a document',
    body: envSchema,
    response: shapes.envDetail,
  },
  deleteEnv: {
    ...global,
    method: 'DELETE',
    path: '/api/envs/:id',
    summary: 'Delete an env or rollout, with its rollouts, workflow, rows and site state',
    response: shapes.ok,
  },
  roleKey: {
    ...global,
    method: 'GET',
    path: '/api/envs/:id/roles/:role',
    summary: 'The key for AgentEnv-Role-Key',
    response: z.object({ key: z.string() }),
  },
  createRollout: {
    ...global,
    method: 'POST',
    path: '/api/envs/:id/rollouts',
    summary: 'Make an isolated copy of an env. Honours Idempotency-Key',
    body: rolloutSchema,
    response: shapes.newRollout,
    status: 201,
  },
  sites: {
    ...control,
    method: 'GET',
    path: '/sites',
    summary: "Each site's state diff, without waiting for anything",
    response: shapes.settleReport.pick({ sites: true, problems: true }),
  },
  settle: {
    ...control,
    method: 'POST',
    path: '/settle',
    summary: 'Wait until nothing is in flight, and report whether the run is fit for grading',
    body: requests.patience,
    waitSeconds: 60,
    response: shapes.settleReport,
  },
  reset: {
    ...control,
    method: 'POST',
    path: '/reset',
    summary: 'Return triggers, clock, permissions and site data to the start',
    response: shapes.ok.extend({ not_restored: ids.describe('Upstreams that offer no way to restore their data') }),
  },
} as const satisfies Record<string, Route>;

export const OPERATION_ROUTES = {
  health: {
    access: 'open',
    method: 'GET',
    path: '/healthz',
    summary: '200 once the gateway can serve and fire, else 503',
    response: z.object({ ok: z.boolean(), postgres: z.boolean(), temporal: z.boolean(), workers: z.boolean() }),
  },
  proxyCertificate: {
    access: 'open',
    method: 'GET',
    path: '/proxy-ca.pem',
    summary: "The certificate that the proxy's clients are to trust",
  },
  metrics: { ...global, method: 'GET', path: '/metrics', summary: 'Prometheus metrics' },
} as const satisfies Record<string, Route>;

export const ENV_ROUTES = {
  ...TRIGGER_ROUTES,
  ...LOG_ROUTES,
  ...CLOCK_ROUTES,
  ...TOOL_ROUTES,
  ...CARD_ROUTES,
  ...LIFECYCLE_ROUTES,
  ...EPISODE_ROUTES,
  ...OPERATION_ROUTES,
};
