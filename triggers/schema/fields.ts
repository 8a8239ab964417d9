import { z } from 'zod';
import { document, LOSES_DIGITS, losesDigits, parsedBy } from '../../lib/issues.ts';
import { parseWhereKey } from '../paths.ts';
import { predicateSchema } from '../predicates.ts';
import { HEADER_VALUE, placeholdersIn } from '../templates.ts';
import { offsetsIn } from '../time/hours.ts';
import { parseDuration } from '../time/instants.ts';

export const DEFAULT_ROLE = 'default';
export const MAX_NAME_LENGTH = 200;

/** An id, or the name of a tool, site, role or executor. */
export const name = (error = 'must be a non-empty string'): z.ZodString =>
  z
    .string({ error })
    .regex(/\S/, error)
    .max(MAX_NAME_LENGTH, `must be at most ${MAX_NAME_LENGTH} characters`)
    .refine((text) => !/[\p{Cc}\p{Surrogate}]/u.test(text), 'must be free of control characters');

/** Roles travel in a header. */
export const role = (error = 'must be a non-empty string'): z.ZodString =>
  name(error)
    .trim()
    .regex(/^[\x20-\x7e]*$/, 'must be printable ASCII');

const ROLES = 'must be a non-empty list of role names';
export const roles = z.array(role(ROLES), { error: ROLES }).min(1, ROLES);

const METHOD = 'must be a non-empty HTTP method';
export const method = z
  .string({ error: METHOD })
  .trim()
  .toUpperCase()
  .regex(/^[A-Za-z-]+$/, METHOD);

export const where = z.record(parsedBy(parseWhereKey), predicateSchema, {
  error: (issue) => (issue.code === 'invalid_type' ? 'must be an object' : undefined),
});

const SECONDS = 'must be a positive, finite number';
export const seconds = z.number({ error: SECONDS }).positive(SECONDS);

export const seed = z.int({ error: "requires an integer 'seed', below 2^53 in size" });

export const positiveDuration = parsedBy((text) => {
  const positive = 'must be a positive duration';
  try {
    if (parseDuration(text) > 0) return;
  } catch (error) {
    throw new Error(`${positive}: it ${(error as Error).message}`);
  }
  throw new Error(positive);
}, 'must be a positive duration, such as PT30M');

/** A fixed duration, or a draw from an exponential distribution. */
export const interval = <Extra extends z.ZodRawShape>(extra: Extra) =>
  z.union([positiveDuration, document({ dist: z.literal('exp', "must be 'exp'"), mean: positiveDuration, ...extra })], {
    error: "must be an ISO-8601 duration or {dist: 'exp', mean}",
  });

export const timeZone = parsedBy((zone) => {
  try {
    offsetsIn(zone);
  } catch {
    throw new Error(`must be an IANA time zone such as Europe/Oslo, not '${zone}'`);
  }
});

export const httpUrl = z.url({ protocol: /^https?$/, error: 'must be an http or https URL' });

/** A value whose strings may hold placeholders. */
export const templated = <T extends z.ZodType>(schema: T): T =>
  schema.superRefine((template, ctx) => {
    if (losesDigits(template)) ctx.addIssue({ code: 'custom', message: `${LOSES_DIGITS}; write it as a string` });
    try {
      placeholdersIn(template);
    } catch (error) {
      ctx.addIssue({ code: 'custom', message: (error as Error).message });
    }
  });

export const templatedObject = templated(z.record(z.string(), z.unknown()));

const OURS_TO_SET =
  /^(agentenv[-_].*|idempotency-key|host|content-length|transfer-encoding|connection|keep-alive|upgrade|te|trailer|expect)$/i;

export const anyHeaderName = z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'must be the name of a header');

export const headerName = anyHeaderName.refine(
  (header) => !OURS_TO_SET.test(header),
  'is a header that only Stagecue may set',
);

export const headerValue = z
  .string('must be a string; put it in quotes')
  .regex(HEADER_VALUE, 'must be printable ASCII on one line');

const PATH = 'must be a path that starts with /';
export const sitePath = z.string(PATH).regex(/^\/[^#]*$/, PATH);

export const selector = z.string('must be a CSS selector').regex(/\S/, 'must be a CSS selector');

const FORM_VALUE = 'must be text, a number, true or false, or a list of these; [] leaves the field out';
const formScalar = z.union([z.string(), z.number(), z.boolean()], { error: FORM_VALUE });
const formValue = z.union([formScalar, z.array(formScalar)], { error: FORM_VALUE });

/** The part of an http action or check step that says what to call. */
export const siteRequest = {
  app: name(),
  path: templated(sitePath),
  query: templatedObject.optional(),
  body: templated(z.unknown()).optional(),
  headers: templated(z.record(headerName, headerValue)).optional(),
  form: templated(z.record(z.string().min(1), formValue)).optional(),
  /** A page whose form gives the fields that `form` does not. */
  form_from: z
    .union([templated(sitePath), document({ path: templated(sitePath), select: selector.optional() })], {
      error: 'must be a path that starts with /, or {path, select}',
    })
    .optional(),
};

export type SiteRequest = z.infer<z.ZodObject<typeof siteRequest>>;

export const sendsOneBody = z.refine<Pick<SiteRequest, 'body' | 'form' | 'form_from'>>(
  ({ body, form, form_from }) => body === undefined || !(form ?? form_from),
  "takes 'body' or a form, not both",
);

export const formPageOf = ({ form_from }: SiteRequest): { path: string; select?: string } | undefined =>
  typeof form_from === 'string' ? { path: form_from } : form_from;
