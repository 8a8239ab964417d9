import { InvalidPath } from '../errors.ts';

// URL parsers disagree on these, so a gateway could take the request for another one.
const AMBIGUOUS = /[^!-~]|\\/;
const DOT_SEGMENT = /\/\.\.?(\/|$)/;
const KEPT_ESCAPE = /(%2F|%25)/i;

function decode(path: string): string {
  try {
    return path
      .split(KEPT_ESCAPE)
      .map((piece, index) => (index % 2 === 0 ? decodeURIComponent(piece) : piece))
      .join('');
  } catch {
    throw new InvalidPath('the path is not percent-encoded UTF-8; a percent sign itself is written %25');
  }
}

/**
 * The path by which routes are chosen: decoded, except for %2F and %25. A gateway names a request's `op` by the same
 * path. A target that could be read in two ways is refused.
 */
export function routingPath(target: string): string {
  const sent = target.split('?', 1)[0] as string;
  if (!sent.startsWith('/')) throw new InvalidPath('the request target must be a path that starts with "/"');
  if (AMBIGUOUS.test(sent) || /[#\s]/.test(target)) {
    throw new InvalidPath('percent-encode "#", "\\", spaces and characters outside ASCII');
  }
  const path = sent.includes('%') ? decode(sent) : sent;
  if (DOT_SEGMENT.test(path)) throw new InvalidPath('write the path without "." and ".." segments');
  return path;
}
