import { z } from 'zod';
import { document } from '../lib/issues.ts';
import { role } from '../triggers/schema/fields.ts';
import { headerFields } from './header-fields.ts';

/** What `as:` means on a site. */
export const identities = z.record(role(), document({ headers: headerFields.optional() }));
