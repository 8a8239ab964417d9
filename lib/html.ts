// Cheerio takes long to load and most commands never read a page, so it is loaded on first use.
import { createRequire } from 'node:module';
import type { CheerioAPI } from 'cheerio';

export type Elements = ReturnType<ReturnType<CheerioAPI['root']>['find']>;

/** Parsing holds up everything else in the process, leases included. */
export const MAX_PAGE_LENGTH = 2_000_000;

export class PageTooLong extends Error {}

/** Builds the tree that a browser would. */
export async function parseHtml(text: string): Promise<CheerioAPI> {
  if (text.length > MAX_PAGE_LENGTH) throw new PageTooLong(`the page is over ${MAX_PAGE_LENGTH} characters`);
  return (await import('cheerio')).load(text);
}

/** Not `$(selector)`, which takes text that starts with `<` for markup. */
export const selectIn = ($: CheerioAPI, selector: string): Elements => $.root().find(selector);

/** Why this is not a CSS selector, if it is not. */
export function selectorFault(selector: string): string | undefined {
  // Cheerio takes these, and no browser does.
  if (/^\s*<|(?<!\\)[<>+~]\s*$/.test(selector)) return 'it is markup, or it ends in a combinator';
  const { load }: typeof import('cheerio/slim') = createRequire(import.meta.url)('cheerio/slim');
  try {
    selectIn(load('<p></p>'), selector);
    return undefined;
  } catch (error) {
    return (error as Error).message.trim();
  }
}
