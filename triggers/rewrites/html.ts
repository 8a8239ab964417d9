// Edits a page in place, so that every other byte stays as the site wrote it.
import { load } from 'cheerio/slim';
import { type ChildNode, DomHandler, type Element } from 'domhandler';
import { Parser } from 'htmlparser2';
import { MAX_PAGE_LENGTH, parseHtml, selectIn } from '../../lib/html.ts';
import { pythonRepr } from '../../lib/python.ts';
import { HTML_PLACES, type HtmlEdit } from '../schema/rewrite.ts';
import type { Values } from '../templates.ts';
import { renderMarkup } from './escapes.ts';
import { NotApplicable, requireFit } from './limits.ts';

/** Where an element and its content begin and end. */
interface Span {
  start: number;
  inside: number;
  insideEnd: number;
  end: number;
  /** The page left its end tag out. Absent for a void element. */
  isOpen?: boolean;
}

type Located = Element & { span: Span };

/** Parsers take time in proportion to the depth, at each tag. Chromium's stops nesting at 512. */
const MAX_DEPTH = 1000;

class Locator extends DomHandler {
  readonly reader: Parser = new Parser(this);

  constructor(
    private readonly page: string,
    private readonly keepsText: boolean,
  ) {
    super();
  }

  override ontext(text: string): void {
    if (this.keepsText) super.ontext(text);
  }

  override onopentag(name: string, attributes: Record<string, string>): void {
    super.onopentag(name, attributes);
    if (this.tagStack.length > MAX_DEPTH) throw new NotApplicable(`it nests deeper than ${MAX_DEPTH} elements`);
    const inside = this.reader.endIndex + 1;
    (this.tagStack.at(-1) as Located).span = {
      start: this.tagStart(),
      inside,
      insideEnd: inside,
      end: inside,
      isOpen: undefined,
    };
  }

  override onclosetag(_name?: string, isImplied?: boolean): void {
    const { span } = this.tagStack.at(-1) as Partial<Located>;
    const at = this.tagStart();
    // Otherwise it is void, and closes as it opens.
    if (span && at >= span.inside) {
      span.insideEnd = at;
      span.isOpen = isImplied;
      span.end = isImplied ? at : this.page.indexOf('>', at) + 1 || this.page.length;
    }
    super.onclosetag();
  }

  /** After an end tag with white space in it, the parser's own index is early. */
  private tagStart(): number {
    const at = this.page.indexOf('<', this.reader.startIndex);
    return at < 0 ? this.page.length : at;
  }
}

interface Cut {
  from: number;
  to?: number;
  /** The node just before it. */
  follows: ChildNode | null;
}

const PLACES: Record<(typeof HTML_PLACES)[number], (element: Located) => Cut> = {
  before: ({ span, prev }) => ({ from: span.start, follows: prev }),
  prepend: ({ span }) => ({ from: span.inside, follows: null }),
  append: ({ span, lastChild }) => ({ from: span.insideEnd, follows: lastChild }),
  after: (element) => ({ from: element.span.end, follows: element }),
  replace: ({ span, prev }) => ({ from: span.start, to: span.end, follows: prev }),
};

/** Only a pseudo-class, such as :contains or :empty, can look at text, which is half of the tree. */
function find(page: string, selector: string): Located[] {
  const locator = new Locator(page, selector.includes(':'));
  locator.reader.end(page);
  return selectIn(load(locator.root), selector).toArray() as Located[];
}

/** The end tags that `node` and its last descendants lack. Markup that follows them would otherwise fall inside. */
function closing(node: ChildNode | null): string {
  let tags = '';
  for (let open = node as Located | null; open?.span?.isOpen; open = open.lastChild as Located | null) {
    tags = `</${open.name}>${tags}`;
    open.span.isOpen = false;
  }
  return tags;
}

function splice(page: string, elements: Located[], edit: HtmlEdit, values: Values): string {
  const place = HTML_PLACES.find((each) => edit[each] !== undefined) ?? 'replace';
  const isInside = place === 'prepend' || place === 'append';
  const markups = new Map<string | undefined, string>();
  // Where several end together, the innermost comes first.
  const ordered = place === 'append' || place === 'after' ? elements.toReversed() : elements;
  const cuts = ordered.map((element) => ({ element, ...PLACES[place](element) })).sort((a, b) => a.from - b.from);
  let edited = '';
  let at = 0;
  for (const { element, from, to = from, follows } of cuts) {
    // It lies within an element that has been replaced.
    if (from < at) continue;
    const { name, span } = element;
    if (isInside && span.isOpen === undefined) throw new NotApplicable(`<${name}> has no content to ${place} to`);
    const within = isInside ? name : undefined;
    if (!markups.has(within)) markups.set(within, renderMarkup(edit[place] ?? '', values, within));
    edited += page.slice(at, from) + closing(follows) + markups.get(within);
    if (to > from) span.isOpen = false;
    at = to;
    requireFit(edited.length);
  }
  return edited + page.slice(at);
}

/** Changes every element that the selector matches. `isPage` says that a browser would read the text as one. */
export async function editHtml(html: string, edit: HtmlEdit, values: Values, isPage: boolean): Promise<string> {
  let page = html;
  let elements = find(page, edit.select);
  if (elements.length === 0 && isPage && page.length <= MAX_PAGE_LENGTH) {
    // A selector may name tags that a page left out, such as body or tbody. Writing them in costs ten times as much.
    page = (await parseHtml(page)).html();
    elements = find(page, edit.select);
  }
  if (elements.length === 0) throw new NotApplicable(`no element matches ${pythonRepr(edit.select)}`);
  return splice(page, elements, edit, values);
}
