// A page's forms, read and sent by the HTML standard's rules. Cheerio's own `serializeArray` departs from them.
import { randomUUID } from 'node:crypto';
import { unescape as decoded } from 'node:querystring';
import type { CheerioAPI } from 'cheerio';
import { type Elements, parseHtml, selectIn } from '../lib/html.ts';
import type { FormValues } from '../triggers/templates.ts';

export interface Field {
  name: string;
  value: string;
  /** A file input in which nothing was chosen. */
  isFile?: boolean;
}

interface Control {
  name: string;
  /** An input's type, `select`, `textarea`, or a button's type. */
  type: string;
  /** What it sends as the page has it. */
  values: string[];
  /** What a box sends when it is ticked. */
  ticked?: string;
  /** A submit button's own `formaction`. */
  action?: URL;
}

export interface Form {
  action: URL;
  isPost: boolean;
  isMultipart: boolean;
  controls: Control[];
}

const NEVER_SENT = ['button', 'reset'];

const isSubmit = ({ type }: Control): boolean => type === 'submit' || type === 'image';
const each = ($: CheerioAPI, elements: Elements): Elements[] => elements.toArray().map((element) => $(element));
const has = (element: Elements, attribute: string): boolean => element.attr(attribute) !== undefined;

/** Sites differ on whether a path ends in a slash, and on what they escape in it. */
export const isSamePage = (a: URL, b: URL): boolean =>
  decoded(a.pathname).replace(/\/$/, '') === decoded(b.pathname).replace(/\/$/, '');

function chosenIn($: CheerioAPI, select: Elements): string[] {
  const options = each($, select.find('option'));
  const isEnabled = (option: Elements): boolean => !option.is('[disabled], optgroup[disabled] > *');
  let chosen = options.filter((option) => has(option, 'selected'));
  if (!has(select, 'multiple')) {
    const isDropDown = !(Number(select.attr('size')) > 1);
    chosen = chosen.length === 0 && isDropDown ? options.filter(isEnabled).slice(0, 1) : chosen.slice(-1);
  }
  const label = (option: Elements): string =>
    option
      .text()
      .replace(/[\t\n\f\r ]+/g, ' ')
      .replace(/^ | $/g, '');
  return chosen.filter(isEnabled).map((option) => option[0]?.attribs.value ?? label(option));
}

function readControl($: CheerioAPI, element: Elements, base: URL): Control {
  const { name = '', type: written, value, formaction } = element[0]?.attribs ?? {};
  if (element.is('select')) return { name, type: 'select', values: chosenIn($, element) };
  if (element.is('textarea')) return { name, type: 'textarea', values: [element.text()] };
  const type = written?.toLowerCase() || (element.is('button') ? 'submit' : 'text');
  if (type === 'checkbox' || type === 'radio')
    return { name, type, values: has(element, 'checked') ? [value ?? 'on'] : [], ticked: value ?? 'on' };
  const action = (formaction && URL.parse(formaction, base.href)) || undefined;
  return { name, type, values: [type === 'file' ? '' : (value ?? '')], action };
}

/** The forms of a page, or only those that `selector` matches. */
export async function formsIn(html: string, url: URL, selector = 'form'): Promise<Form[]> {
  const $ = await parseHtml(html);
  $('template, datalist').remove();
  const base = URL.parse($('base[href]').attr('href') ?? '', url.href) ?? url;
  const owned = new Map<unknown, Control[]>();
  for (const element of each($, selectIn($, 'input, select, textarea, button'))) {
    if (element.is('[disabled], fieldset[disabled] *')) continue;
    const id = element.attr('form');
    const owner = id === undefined ? element.closest('form') : $('form').filter((_, form) => form.attribs.id === id);
    if (!owned.has(owner[0])) owned.set(owner[0], []);
    owned.get(owner[0])?.push(readControl($, element, base));
  }
  return each($, selectIn($, selector).filter('form')).flatMap((form) => {
    const { action: written, method, enctype } = form[0]?.attribs ?? {};
    const action = written ? URL.parse(written, base.href) : url;
    const controls = (owned.get(form[0]) ?? []).filter(({ type }) => !NEVER_SENT.includes(type));
    const isMultipart = enctype?.toLowerCase() === 'multipart/form-data';
    return action ? [{ action, isPost: method?.toLowerCase() === 'post', isMultipart, controls }] : [];
  });
}

export const hasField = ({ controls }: Form, name: string): boolean =>
  controls.some((control) => control.name === name);

export const isSentTo = ({ action, controls }: Form, url: URL): boolean =>
  isSamePage(action, url) || controls.some((control) => control.action && isSamePage(control.action, url));

/** The forms that fit the given fields best: by their names, and then by the values that they hold already. */
export function bestFitting(forms: Form[], given: FormValues): Form[] {
  const fits = forms.map((form) => {
    const named = Object.keys(given).filter((name) => hasField(form, name));
    const same = form.controls.filter(({ name, type, values }) => {
      return (type === 'hidden' || type === 'submit') && named.includes(name) && values[0] === given[name]?.[0];
    });
    return named.length + same.length / (same.length + 1);
  });
  const best = fits.reduce((most, fit) => Math.max(most, fit), 0);
  return forms.filter((_, index) => fits[index] === best);
}

/** The fields that are sent to `url` once `given` is typed in and Enter is pressed, or the button that it names. */
export function fillIn(form: Form | undefined, given: FormValues, url: URL): Field[] {
  const controls = form?.controls ?? [];
  const isGiven = ({ name }: Control): boolean => Object.hasOwn(given, name);
  const buttons = controls.filter(isSubmit);
  const pressed = buttons.some(isGiven)
    ? undefined
    : buttons.find(({ action }) => isSamePage(action ?? (form as Form).action, url));
  const lastRadios = new Map(
    controls.filter(({ type, values }) => type === 'radio' && values.length > 0).map((radio) => [radio.name, radio]),
  );
  const kept = controls.flatMap((control): Field[] => {
    const { name, type, values } = control;
    if (!name || isGiven(control) || (isSubmit(control) && control !== pressed)) return [];
    if (type === 'radio' && lastRadios.get(name) !== control) return [];
    if (type === 'image') return ['x', 'y'].map((axis) => ({ name: `${name}.${axis}`, value: '0' }));
    return values.map((value) => ({ name, value: value.replace(/\r\n?|\n/g, '\r\n'), isFile: type === 'file' }));
  });
  const typed = Object.entries(given).flatMap(([name, values]) => {
    const box = controls.find((control) => control.name === name && control.type === 'checkbox');
    return values.flatMap((value): Field[] => {
      if (typeof value === 'string' || !box) return [{ name, value: String(value) }];
      if (value) return [{ name, value: box.ticked as string }];
      // Rails and others put a hidden field before a box, to stand for "not ticked".
      const standIns = controls.filter((control) => control.name === name && control.type === 'hidden');
      return standIns.map((hidden) => ({ name, value: hidden.values[0] as string }));
    });
  });
  return [...kept, ...typed];
}

export const urlEncoded = (fields: Field[]): string =>
  new URLSearchParams(fields.map(({ name, value }): [string, string] => [name, value])).toString();

export const namesMultipart = (headers: Record<string, string>): boolean =>
  /^multipart\/form-data/i.test(headers['content-type'] ?? '');

export function encodeForm(fields: Field[], isMultipart = false): { type: string; body: string } {
  if (!isMultipart) return { type: 'application/x-www-form-urlencoded', body: urlEncoded(fields) };
  // Node's FormData leaves out an empty file name, which turns an empty upload into a text field.
  const boundary = `stagecue-${randomUUID()}`;
  const parts = fields.map(({ name, value, isFile }) => {
    const file = isFile ? '; filename=""\r\nContent-Type: application/octet-stream' : '';
    const quoted = name.replace(/["\r\n]/g, encodeURIComponent);
    return `--${boundary}\r\nContent-Disposition: form-data; name="${quoted}"${file}\r\n\r\n${value}\r\n`;
  });
  return { type: `multipart/form-data; boundary=${boundary}`, body: `${parts.join('')}--${boundary}--\r\n` };
}
