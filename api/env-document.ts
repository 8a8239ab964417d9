import { z } from 'zod';
import { document, parsedBy } from '../lib/issues.ts';
import { commandsOf, type TaskSpec, tasksSchema } from '../tasks/schema.ts';
import { ruleFields } from '../triggers/schema/actions.ts';
import { httpUrl, name, positiveDuration, role, seconds, timeZone } from '../triggers/schema/fields.ts';
import { nullsDropped, registrationFields } from '../triggers/schema/trigger.ts';
import { MAX_RATE } from '../triggers/time/clock.ts';
import { parseInstant } from '../triggers/time/instants.ts';
import { headerFields } from './header-fields.ts';
import { identities } from './identities.ts';

export const DEFAULT_ENV = 'default';

/** Env ids and site names go into paths and host names, where `--` joins the two. */
export const slug = z
  .string()
  .max(48, 'must be at most 48 characters')
  .regex(
    /^[a-z0-9]+([_-][a-z0-9]+)*$/,
    'must be lower-case letters and digits, with single hyphens or underscores between',
  );

const secret = z.string().regex(/^[\x21-\x7e]+$/, 'must be printable ASCII without spaces');

const upstreamFields = {
  url: httpUrl.refine((url) => !/[?#]|^[^/]*\/\/[^/]*@/.test(url), 'must be free of a query, fragment or password'),
  controlToken: secret.optional(),
  roleKey: secret.optional(),
};

const listedFields = {
  ...upstreamFields,
  /** Envs may write to the same data there, and stay valid. */
  allowShared: z.boolean().optional(),
  hidden: z.boolean().optional().describe('For actions and checks only: no agent sees or reaches it.'),
};

const DOMAIN = 'must be a host name, such as shop.example.com or *.example.com';
export const DOMAIN_PATTERN = /^(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*$/;

export const websiteFields = {
  ...listedFields,
  /** The query parameter by which this site keeps separate copies of its data. */
  rolloutParam: z
    .string()
    .regex(/^[\w-]+$/, 'must be the name of a query parameter')
    .optional(),
  domains: z
    .array(
      z.string(DOMAIN).max(253, DOMAIN).toLowerCase().regex(DOMAIN_PATTERN, DOMAIN),
      'must be a list of host names',
    )
    .optional()
    .describe("Its host names for an agent that uses the gateway as its proxy, in place of its card's."),
  identities: identities.optional().describe('What `as:` means on this site.'),
};

export const serverFields = {
  ...listedFields,
  url: httpUrl.refine((url) => !/#|^[^/]*\/\/[^/]*@/.test(url), 'must be free of a fragment or password').optional(),
  headers: headerFields.optional().describe('Sent with every call to the server.'),
  tools: z
    .record(name(), document({ description: z.string() }))
    .optional()
    .describe('By tool, the description that agents are shown in place of its own.'),
  website: slug.optional().describe('One of the websites, whose /mcp endpoint this is.'),
};

export const takesAllFromWebsite = z.refine<Record<string, unknown>>(
  ({ website, url, command, controlToken, roleKey }) => !(website && (url ?? command ?? controlToken ?? roleKey)),
  'names a website, and so takes its address and keys from there',
);

const ONLY_IN_FILE = 'is only valid in the config file';
const PROGRAM_KEYS = { command: ONLY_IN_FILE, perRollout: ONLY_IN_FILE, state: ONLY_IN_FILE };
const website = document(websiteFields, PROGRAM_KEYS);
const server = document(serverFields, PROGRAM_KEYS)
  .refine(({ url, website }) => url ?? website, 'must have a url or a website')
  .check(takesAllFromWebsite);

const RATE = `must be a number from 0 to ${MAX_RATE}`;
export const clockRate = z.number({ error: RATE }).min(0, RATE).max(MAX_RATE, RATE);

export const clockFields = {
  virtual_time: parsedBy(parseInstant),
  virtual_seconds_per_real_second: clockRate.optional(),
  time_zone: timeZone.optional(),
};

export const envFields = {
  websites: z.record(slug, website).optional(),
  servers: z.record(slug, server).optional(),
  roles: z.record(role(), document({ open: z.boolean().optional() })).optional(),
  ...registrationFields,
  triggers: registrationFields.triggers.optional(),
  /** Where the clock and the tool rules start, and return to on reset. */
  clock: document(clockFields).optional(),
  permissions: z.array(document({ action: z.enum(['enable', 'disable']), ...ruleFields })).optional(),
  /** Write website requests to the trajectory. */
  record: z
    .union([z.boolean(), document({ bodies: z.boolean().optional(), redact: z.array(name()).optional() })], {
      error: 'must be true, false, or {bodies, redact}',
    })
    .optional(),
  /** Let an agent use /svc/ where that is a way round the triggers. */
  open_svc: z.boolean().optional(),
  /** Let callers without the token use this env even while it has rollouts. */
  open: z.boolean().optional(),
  tasks: tasksSchema.optional(),
  retain: positiveDuration.optional().describe('How long episodes are kept. P30D by default.'),
};

function refuseCommands({ tasks = {} }: { tasks?: Record<string, TaskSpec> }, ctx: z.RefinementCtx): void {
  const [task] = Object.entries(tasks).find(([, spec]) => commandsOf(spec).length > 0) ?? [];
  const message = `has a command, which ${ONLY_IN_FILE}`;
  if (task) ctx.addIssue({ code: 'custom', path: ['tasks', task, 'expect'], message });
}

export const envSchema = nullsDropped(
  document(envFields, { agents: ONLY_IN_FILE, automations: ONLY_IN_FILE }).superRefine(refuseCommands),
);

const MAX_LABELS = 32;
const anyObject = z.record(z.string(), z.unknown());
const ownAddress = z.union([upstreamFields.url, document(upstreamFields)], { error: 'must be a URL, or {url}' });

export const rolloutSchema = nullsDropped(
  document({
    role: role().optional(),
    ttl: z.union([seconds, positiveDuration], { error: 'must be seconds, or a duration such as PT1H' }).optional(),
    websites: z.record(slug, ownAddress).optional(),
    servers: z.record(slug, ownAddress).optional(),
    task: name().optional(),
    params: anyObject.optional().describe("In place of the task's own."),
    data: z.record(slug, anyObject).optional().describe("By site, what it starts with in place of the site's seed."),
    triggers: registrationFields.triggers.optional().describe("Added to the env's and the task's."),
    labels: z
      .record(name().regex(/^[^=]*$/, 'must be free of ='), name())
      .refine((labels) => Object.keys(labels).length <= MAX_LABELS, `must be at most ${MAX_LABELS} labels`)
      .optional()
      .describe('Kept with its episode, to find it by.'),
  }).refine(({ task, params }) => task ?? !params, { path: ['params'], message: 'requires a task' }),
);

/** Where a worker serves one copy of a site or server. */
export interface CopyAddress {
  url: string;
  roleKey: string;
  controlToken: string;
}

/** What an env knows of an upstream that workers run for it. How to run it, only their config file says. */
export interface PerRollout {
  /** The entry's kind and name, and a hash of its programs. */
  pool: string;
  max: number;
  /** Rollouts use their parent's copy. */
  isShared?: boolean;
  /** Its changes are told apart by whose turn it was. */
  hasState?: boolean;
  /** The copy that the upstream's address leads to. */
  copyId?: string;
}

/** `folder` is the config file's, in which its tasks' commands run. */
export type EnvDocument = z.infer<typeof envSchema> & { folder?: string };
export type RolloutRequest = z.infer<typeof rolloutSchema>;
export type Upstream = z.infer<typeof website> &
  Pick<z.infer<typeof server>, 'headers' | 'tools'> & { perRollout?: PerRollout };
export type ClockSetting = NonNullable<EnvDocument['clock']>;
