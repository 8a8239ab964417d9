// The addresses to which `onFinish` may post.
import { z } from 'zod';
import { document } from '../../lib/issues.ts';
import { httpUrl, name } from '../../triggers/schema/fields.ts';

const SECRET = 'must be whsec_ followed by 24 to 64 bytes in base64, as from `openssl rand -base64 32`';

/** Servers differ on whether these lead out of a folder. */
const UNCLEAR_PATH = /%2f|%5c|%25|\/(\.|%2e)+(;|%3b)/i;

function isPlain(url: string): boolean {
  const parsed = URL.parse(url);
  return parsed !== null && !parsed.username && !parsed.password && !UNCLEAR_PATH.test(parsed.pathname);
}

export const postUrl = httpUrl
  .max(2000, 'must be at most 2000 characters')
  .regex(/^[^\s\p{Cc}\p{Surrogate}]*$/u, 'must hold no space or control character')
  .refine(isPlain, 'must hold no password, and no encoded slash or percent sign in its path');

const receiverSchema = document({
  prefix: postUrl
    .refine((url) => !/[?#]/.test(url), 'must have no query or fragment')
    .describe('`onFinish` may post to this address, and to those under it.'),
  secret: z
    .string(SECRET)
    .regex(/^whsec_[A-Za-z0-9+/]{32,86}={0,2}$/, SECRET)
    .describe('Signs what is posted there.'),
});

/** The config file's `receivers` key. */
export const receiversSchema = z.record(name(), receiverSchema);

export type Receivers = z.output<typeof receiversSchema>;

const asFolder = ({ origin, pathname }: URL): string => origin + pathname.replace(/\/?$/, '/');

/** The one with the longest prefix that holds `url`, by origin and whole path segments. */
export function receiverOf(receivers: Receivers, url: string): Receivers[string] | undefined {
  const address = asFolder(new URL(url));
  return Object.values(receivers)
    .map((receiver) => ({ receiver, folder: asFolder(new URL(receiver.prefix)) }))
    .filter(({ folder }) => address.startsWith(folder))
    .sort((a, b) => b.folder.length - a.folder.length)[0]?.receiver;
}
