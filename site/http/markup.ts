import { escapeHtml } from '../api/html.ts';

const SEARCHED_CHARACTERS = 64 * 1024;
// What may stand before a page's first element, in order, with comments between. Matching it whole keeps a
// "<head>" in a comment or script, or a <header>, from being taken for the head.
const GAP = String.raw`(?:\s|<!--(?:(?!-->)[^])*-->)*`;
const OPENING = new RegExp(
  String.raw`^(?:\xEF\xBB\xBF)?(?:${GAP}<!doctype[^>]*>)?(?:${GAP}<html(?:\s[^>]*)?>)?(?:${GAP}<head(?:\s[^>]*)?>)?`,
  'i',
);
const ROOTED_LINK = /(<[a-z][^<>]*?\s(?:src|href|action)\s*=\s*["']?)\/(?!\/)/gi;

// Pages are edited as Latin-1, which maps each byte to one character, so any encoding comes through intact.

/** Puts `tag` first in the page's head. */
export function insertInHead(page: Buffer, tag: string): Buffer {
  const at = OPENING.exec(page.toString('latin1', 0, SEARCHED_CHARACTERS))?.[0].length ?? 0;
  return Buffer.concat([page.subarray(0, at), Buffer.from(tag, 'latin1'), page.subarray(at)]);
}

/** Points links that start with "/" at the site's root under a gateway's prefix. */
export function prefixLinks(page: Buffer, prefix: string): Buffer {
  if (!prefix) return page;
  const text = page.toString('latin1').replace(ROOTED_LINK, (_, start) => `${start}${escapeHtml(prefix)}/`);
  return Buffer.from(text, 'latin1');
}

/** Makes relative URLs resolve from the site's root, on whichever path the page is shown. */
export function withBase(page: Buffer, prefix: string, shownAt: string): Buffer {
  if (/<base\s[^<>]*href/i.test(page.toString('latin1', 0, SEARCHED_CHARACTERS))) return page;
  // Some proxies add a prefix without saying so, and a relative base is right under those too.
  const root = prefix ? `${prefix}/` : `./${'../'.repeat(shownAt.split('/').length - 2)}`;
  return insertInHead(page, `<base href="${escapeHtml(root)}">`);
}
