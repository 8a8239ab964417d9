import { z } from 'zod';

/** Headers that an entry has us send to its upstream. */
export const headerFields = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'must be the name of a header'),
  z.string('must be a string; put it in quotes').regex(/^[\t\x20-\x7e]*$/, 'must be printable ASCII on one line'),
);
