// What the env routes answer. The types that the rest of the code uses are inferred from these.
import { z } from 'zod';
import { miss, problem, triggerProgress } from '../triggers/shapes.ts';

const text = z.string();
const count = z.int();
const textOrNull = text.nullable();
const byName = <T extends z.ZodType>(value: T) => z.record(text, value);
const anyObject = byName(z.unknown());

export const ok = z.object({ ok: z.literal(true) });

export const triggerRow = triggerProgress.extend({
  id: text,
  type: z.enum(['action', 'website', 'state', 'time']),
  when: anyObject,
  barrier: anyObject.nullable(),
});

export const firingEvent = z.looseObject({
  seq: count,
  ts: text,
  kind: text,
  trigger_id: textOrNull,
  virtual_time: text.optional(),
});

export const trajectoryLine = z.looseObject({ event_type: text, event_id: text, timestamp_utc: text });

export const settings = z.object({ concurrent_fires: z.boolean() });

export const triggerState = z.object({
  config: z.object({
    watch_roles: z.array(text),
    executor_configured: z.boolean(),
    executors: z.array(text),
    executor_timeouts: z.array(z.object({ name: textOrNull, timeout_seconds: z.number() })),
  }),
  settings,
  triggers: z.array(triggerRow),
  next_event_at: textOrNull,
  events: z.array(firingEvent),
  events_dropped: count.describe('Left out of this answer; ?since= reaches them'),
  last_seq: count,
  caught_up: z.boolean().describe('False while the workflow has yet to deal with something that is stored'),
});

export const hold = z.object({ started_at: text, held_ms: count, released: z.boolean(), trigger_ids: z.array(text) });

export const timelineEvent = firingEvent.extend({
  workflow_run_id: z.string().optional(),
  timing: z.object({ started_at: count.describe('Epoch milliseconds'), duration_ms: count }).optional(),
  action: anyObject.optional().describe('What the step did, if it succeeded'),
  hold: hold.optional(),
});

export const timeline = z.object({
  events: z.array(timelineEvent),
  lines: z.array(trajectoryLine),
  other_halves: z.array(trajectoryLine).describe('The calls and results of tools that belong to these lines'),
  total: z.object({ events: count, lines: count }).describe('With a filter, this and the cursors count what passes it'),
});

export const explanation = z.object({
  id: text,
  status: triggerProgress.shape.status,
  fire_count: count,
  label: text,
  actions: z.array(text),
  explanation: text,
  near_misses: z.array(miss),
});

export const clockState = z.object({
  armed: z.boolean(),
  version: text,
  t0: text.optional(),
  virtual_seconds_per_real_second: z.number().optional(),
  virtual_time: text.optional(),
  time_zone: text.optional(),
  env_get_time_url: text.optional(),
});

export const clockMoved = clockState.extend({
  due: z.array(text).describe('The time triggers that fell due'),
  next_event_at: textOrNull,
  caught_up: z.boolean(),
});

export const roleRules = z.object({ disabled: z.array(text), allowed: z.array(text) });

export const toolDescription = z.object({ name: text, description: text, parameters: anyObject });

export const toolState = z.object({
  mcp_servers: z.array(z.object({ name: text, tools: z.array(toolDescription) })),
  changelog_id: z.null(),
  roles: byName(roleRules),
  tool_name_clashes: byName(z.array(text)),
});

export const notification = z.object({
  id: text,
  to: text,
  at: text,
  times: count,
  source: z.literal('trigger'),
  source_id: text,
  channel: text,
  parts: z.array(z.object({ kind: z.literal('text'), text })),
});

export const envSummary = z.object({
  id: text,
  url: text,
  sites: byName(text).describe("Each site under the env's prefix"),
  hosts: byName(text).describe('Each site at the root of a host name of its own'),
  domains: byName(text).describe('Each site that has a real host name, as a client of the proxy reaches it'),
  proxy: z
    .object({ server: text, username: text, password: text })
    .describe("For a browser or HTTPS_PROXY. It leads to this env's sites, and nowhere else"),
  workflow_id: text,
  parent: text.optional().describe('Set for a rollout'),
  role: text.optional(),
  shared: z.array(text).optional().describe("A rollout's upstreams whose state other envs see too"),
  ttl_seconds: z.number().optional(),
  task: text.optional(),
});

export const newRollout = envSummary.extend({ prompt: text.optional().describe("Its task's") });

export const envDetail = envSummary.extend({
  websites: byName(z.object({ url: text })),
  servers: byName(z.object({ url: text })),
  roles: byName(z.object({ open: z.boolean().optional() })),
  executor_roles: z.array(text),
  visit: byName(text).describe(
    "Each site's address for the operator's browser. It works while the env has rollouts too",
  ),
  openenv_url: text.optional().describe("Where trainers play the env's tasks. It holds a secret. A rollout has none"),
  triggers: z.array(text),
  expires_at: textOrNull,
  warnings: z.array(text).optional(),
});

const running = z.object({
  kind: z.enum(['detection', 'barrier', 'action', 'check']).describe('A detection waits for the workflow'),
  trigger_id: textOrNull,
  label: text,
  started_at: text,
});

export const envStatus = z.object({
  problems: z.array(problem).describe('Those that only a settle finds are as the last settle found them'),
  running: z.array(running),
  resetting: z.boolean(),
  resets: count,
  outdated_triggers: z.array(text).describe("For a rollout: those that are not as its env's are now"),
  refused_edit: textOrNull.describe("For the config file's env: why the file is not in force"),
});

export const siteReport = z.object({
  state_diff: anyObject.nullable().describe('Null for a site that does not report its state'),
  changed_by: anyObject.optional(),
});

export const settleReport = z.object({
  valid: z.boolean(),
  problems: z.array(problem),
  triggers: z.array(triggerRow),
  sites: byName(siteReport),
});

export type TriggerRow = z.infer<typeof triggerRow>;
export type TriggerStateReport = z.infer<typeof triggerState>;
export type FiringEvent = z.infer<typeof firingEvent>;
export type TimelineEvent = z.infer<typeof timelineEvent>;
export type TrajectoryLine = z.infer<typeof trajectoryLine>;
export type Hold = z.infer<typeof hold>;
export type Explanation = z.infer<typeof explanation>;
export type ClockState = z.infer<typeof clockState>;
export type ClockMoved = z.infer<typeof clockMoved>;
export type ToolDescription = z.infer<typeof toolDescription>;
export type Notification = z.infer<typeof notification>;
export type EnvSummary = z.infer<typeof envSummary>;
export type NewRollout = z.infer<typeof newRollout>;
export type EnvDetail = z.infer<typeof envDetail>;
export type EnvStatus = z.infer<typeof envStatus>;
export type Running = z.infer<typeof running>;
export type SiteReport = z.infer<typeof siteReport>;
export type SettleReport = z.infer<typeof settleReport>;
