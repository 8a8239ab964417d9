import { z } from 'zod';
import { document, LOSES_DIGITS, losesDigits, parsedBy } from '../../lib/issues.ts';
import { parseWhereKey } from '../paths.ts';
import { predicateSchema } from '../predicates.ts';
import { placeholdersIn } from '../templates.ts';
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

/** The part of an http action or check step that says what to call. */
export const siteRequest = {
  app: name(),
  path: templated(z.string().regex(/^\/[^#]*$/, 'must be a path that starts with /')),
  query: templatedObject.optional(),
  body: templated(z.unknown()).optional(),
};
