import { z } from 'zod';
import { document } from '../lib/issues.ts';
import { DEFAULT_ROLE, role, sitePath } from '../triggers/schema/fields.ts';
import { headerFields } from './header-fields.ts';

const text = z.string('must be a string; put it in quotes');

const basic = document({ user: text.regex(/^[^:]*$/, 'must be free of colons'), password: text });

const login = document({
  path: sitePath.describe('The page that has the login form.'),
  form: z
    .record(z.string().min(1), text)
    .refine((form) => Object.keys(form).length > 0, 'must name the fields to fill in, such as username and password'),
});

const identity = document({ headers: headerFields.optional(), basic: basic.optional(), login: login.optional() })
  .refine(({ headers, basic, login }) => headers ?? basic ?? login, "needs one of 'headers', 'basic' and 'login'")
  .refine(
    ({ headers = {}, basic }) => !basic || Object.keys(headers).every((name) => name.toLowerCase() !== 'authorization'),
    "takes 'basic' or an Authorization header, not both",
  );

/** What `as:` means on a site. */
export const identities = z.record(
  role().refine((name) => name !== DEFAULT_ROLE, `must be a name other than '${DEFAULT_ROLE}', which is the agent's`),
  identity,
);

export type Identity = z.infer<typeof identity>;
export type Login = z.infer<typeof login>;
