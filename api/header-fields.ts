import { z } from 'zod';
import { headerName, headerValue } from '../triggers/schema/fields.ts';

/** Headers that an entry has us send to its upstream. */
export const headerFields = z.record(headerName, headerValue);
