import { type Elements, parseHtml, selectIn } from '../lib/html.ts';
import type { Selection } from './schema/checks.ts';

/** As a reader sees it: without scripts and styles, and with its white space collapsed. */
function textOf(element: Elements): string {
  if (element.is('pre, textarea, script, style')) return element.text();
  const shown = element.clone();
  shown.find('script, style, template').remove();
  shown.find('br').replaceWith(' ');
  return shown.text().replace(/\s+/g, ' ').trim();
}

/** The text or attribute of the first match, which is null if there is none, or a list with that of every match. */
export async function select(html: string, selection: Selection): Promise<string | null | (string | null)[]> {
  const { css, attribute, all } =
    typeof selection === 'string' ? ({ css: selection } as Exclude<Selection, string>) : selection;
  const $ = await parseHtml(html);
  const matches = selectIn($, css).toArray();
  const read = (all ? matches : matches.slice(0, 1)).map((match) =>
    attribute === undefined ? textOf($(match)) : (match.attribs[attribute.toLowerCase()] ?? null),
  );
  return all ? read : (read[0] ?? null);
}
