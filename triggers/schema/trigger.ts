import { z } from 'zod';
import { document, isObject, parsedBy } from '../../lib/issues.ts';
import { DAYS } from '../time/hours.ts';
import { actionSchema } from './actions.ts';
import { httpUrl, name, role, seconds, timeZone } from './fields.ts';
import { rewriteSchema } from './rewrite.ts';
import { whenSchema } from './when.ts';

export const MAX_TRIGGERS = 10_000;
export const MAX_ACTIONS = 1000;
export const DEFAULT_BARRIER_SECONDS = 30;
export const DEFAULT_TIMEOUT_SECONDS = 120;

const BARRIER_POINTS = ['provoking_call', 'before_call'] as const;
const STATUS = 'must be an HTTP status from 200 to 599';
const LATENCY = 'must be a number of milliseconds from 0 to 600000';

const barrier = document({
  at: z.enum(BARRIER_POINTS, `must be one of ${BARRIER_POINTS.join(', ')}`),
  timeout_seconds: seconds.optional(),
});

const headerName = parsedBy((header) => {
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(header)) throw new Error('must be a valid header name');
  if (/^(content-length|transfer-encoding)$/i.test(header)) throw new Error('is set by the gateway');
});

const intercept = document({
  status: z.int({ error: STATUS }).min(200, STATUS).max(599, STATUS).optional(),
  body: z.unknown().optional(),
  headers: z.record(headerName, z.string().regex(/^[\t\x20-\x7e]*$/, 'must be printable ASCII')).optional(),
  error: z.string().min(1, 'must be a non-empty string').optional(),
  latency_ms: z.number({ error: LATENCY }).min(0, LATENCY).max(600_000, LATENCY).optional(),
  drop: z.boolean().optional(),
});

const OWN_OBJECTS = ['when', 'unless', 'barrier', 'hours', 'check', 'verify', 'if', 'expect', 'extract', 'rewrite'];

/** An explicit null means the same as leaving the key out; in a `body` it is a value. */
function withoutNulls(value: unknown): unknown {
  if (!isObject(value)) return value;
  const kept = Object.entries(value).filter(([key, item]) => item !== null || key === 'body');
  return Object.fromEntries(
    kept.map(([key, item]) => {
      if (['actions', 'steps'].includes(key) && Array.isArray(item)) return [key, item.map(withoutNulls)];
      return [key, OWN_OBJECTS.includes(key) ? withoutNulls(item) : item];
    }),
  );
}

export const nullsDropped = <T extends z.ZodType>(schema: T) => z.preprocess(withoutNulls, schema);

export const triggerSchema = nullsDropped(
  document({
    id: name().optional(),
    when: whenSchema,
    actions: z.array(actionSchema).max(MAX_ACTIONS, `must be at most ${MAX_ACTIONS} actions`).optional(),
    barrier: barrier.optional(),
    intercept: intercept.optional(),
    rewrite: rewriteSchema.optional(),
  }).refine((trigger) => trigger.actions ?? trigger.intercept ?? trigger.rewrite, {
    path: ['actions'],
    message: 'must be a list, and is missing',
  }),
);

const CLOCK_TIME = 'must be a 24-hour time such as "09:00"';
const clockTime = z.string({ error: CLOCK_TIME }).regex(/^([01]\d|2[0-3]):[0-5]\d$/, CLOCK_TIME);
const OFFSET = 'must look like "+02:00"';
const DAY_LIST = `must be a non-empty list of ${DAYS.join(', ')}`;

const hours = document({
  start: clockTime,
  end: clockTime,
  utc_offset: z
    .string({ error: OFFSET })
    .regex(/^[+-]([01]\d|2[0-3]):[0-5]\d$/, OFFSET)
    .optional(),
  time_zone: timeZone.optional(),
  days: z
    .array(z.enum(DAYS), { error: DAY_LIST })
    .min(1)
    .catch([])
    .refine((days) => days.length > 0, DAY_LIST)
    .optional(),
})
  .refine(({ start, end }) => start !== end, 'start equals end, so the executor would never be available')
  .refine((given) => !(given.utc_offset && given.time_zone), 'takes utc_offset or time_zone, not both');

const executor = nullsDropped(
  document({
    a2a_url: httpUrl,
    role: role(),
    timeout_seconds: seconds.max(86_400, 'must be at most 86400').optional(),
    hours: hours.optional(),
  }),
);

export const registrationFields = {
  triggers: z
    .array(triggerSchema, { error: 'must be a list' })
    .max(MAX_TRIGGERS, `must be at most ${MAX_TRIGGERS} triggers`),
  /** With none, only a trigger that has `roles` is provoked. */
  watch_roles: z.array(role(), { error: 'must be a list of role names' }).optional(),
  executor: executor.optional(),
  executors: z.record(name(), executor).optional(),
};

export const registrationSchema = nullsDropped(document(registrationFields));

export type Registration = z.infer<typeof registrationSchema>;
export type Executor = z.infer<typeof executor>;
export type Intercept = z.infer<typeof intercept>;
export type Trigger = z.infer<typeof triggerSchema> & { id: string; actions: z.infer<typeof actionSchema>[] };

/** Such a trigger is matched before its call is forwarded. */
export const actsBeforeCall = (trigger: Trigger): boolean =>
  trigger.barrier?.at === 'before_call' || trigger.intercept !== undefined;
