// How a value is written into an answer, so that it stays text there.
import { Parser } from 'htmlparser2';
import { encodeSegment, renderText, type Values } from '../templates.ts';

export type Escape = (value: string) => string;

const hexOf = (character: string, width: number): string => character.charCodeAt(0).toString(16).padStart(width, '0');
const NAMED: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };

export const asEntity: Escape = (character) => NAMED[character] ?? `&#${character.codePointAt(0)};`;
export const asCodeUnits: Escape = (text) => text.replace(/./gs, (unit) => `\\u${hexOf(unit, 4)}`);

/** A text edit does not know where in a page it lands, so this cannot end a script's string either. */
export const inPage: Escape = (value) => value.replace(/[&<>"'`\\]/g, asEntity);
export const inJsonString: Escape = (value) => JSON.stringify(value).slice(1, -1);
export const inPointer: Escape = (value) => value.replaceAll('~', '~0').replaceAll('/', '~1');

const inAttribute: Escape = (value) => value.replace(/[&<>"'`=\s]/g, asEntity);
const inScript: Escape = (value) => value.replace(/[^\w ]/g, asCodeUnits);
const inStyle: Escape = (value) => value.replace(/[^\w\x80-\uffff-]/g, (character) => `\\${hexOf(character, 6)}`);

const URL_ATTRIBUTES = /^(.*:)?(href|src|srcset|action|formaction|data|poster|ping|cite|background)$/;

function inAttributeNamed(name: string, before: string): Escape {
  if (name.startsWith('on') || /^\s*javascript:/i.test(before)) return inScript;
  if (URL_ATTRIBUTES.test(name)) return encodeSegment;
  if (name === 'srcdoc') return escapeAfter(before);
  return name === 'style' ? inStyle : (value) => value;
}

const MARK = '\u{10fffd}';

/** For a value that follows this markup. Throws where no escape would do: in the name of a tag or an attribute. */
export function escapeAfter(markup: string): Escape {
  let found: Escape | undefined;
  let element = '';
  const parser = new Parser({
    onopentagname(name) {
      element = name;
    },
    onclosetag() {
      element = '';
    },
    onattribute(name, value) {
      if (!value.includes(MARK)) return;
      const inner = inAttributeNamed(name, value.slice(0, value.lastIndexOf(MARK)));
      found = (text) => inAttribute(inner(text));
    },
    ontext(text) {
      if (text.includes(MARK)) found = element === 'script' ? inScript : element === 'style' ? inStyle : inPage;
    },
    oncomment(text) {
      if (text.includes(MARK)) found = inPage;
    },
  });
  // The letter would begin a tag after `<`, and what follows the mark ends an attribute however it is quoted.
  parser.end(`${markup.replaceAll(MARK, '')}a${MARK}"'>`);
  if (!found) throw new Error("a value can stand in text or in an attribute's value, and not elsewhere in a tag");
  return found;
}

/** `within` is the element that the markup goes in. */
export const renderMarkup = (template: string, values: Values, within = 'div'): string =>
  renderText(template, values, (value, at) => escapeAfter(`<${within}>${template.slice(0, at)}`)(value));
