// Rewrites a tool's result. Some clients show the model its text and others its structured content, so both change.
import { isDeepStrictEqual } from 'node:util';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/server/validators/ajv';
import { LRUCache } from 'lru-cache';
import { isObject, stringsIn } from '../../lib/issues.ts';
import { jsonIn, patchJson } from './json.ts';
import { NotApplicable } from './limits.ts';
import { applyEach, type Change, type Format, type Rewritten, rewriteTexts } from './texts.ts';

interface Result {
  content: { type: string; text?: string }[];
  structuredContent?: unknown;
}

export interface ResultJob {
  result: Result;
  outputSchema?: object;
  changes: Change[];
}

/** By a schema's JSON. One validator for all would keep every schema for good. */
const validators = new LRUCache<string, (value: unknown) => { valid: boolean }>({
  max: 100,
  memoMethod: (schema) => new AjvJsonSchemaValidator().getValidator(JSON.parse(schema)),
});

const textsOf = ({ content }: Result): string[] =>
  content.flatMap(({ type, text }) => (type === 'text' ? [text ?? ''] : []));

/** It needs no text to work on, so a call that gives none, such as an empty search, still shows it. */
const onlyAdds = ({ html, text }: Change['rewrite']): boolean => !html && text !== undefined && !text.replace;

function formatOf([text = '']: string[]): Format {
  if (typeof jsonIn(text) === 'object') return 'json';
  return /^\s*<[!?a-z]/i.test(text) ? 'markup' : 'plain';
}

/** The ways in which structured content commonly says the same as the texts. */
const copiesOf = (texts: string[]): unknown[] => [texts.join('\n'), jsonIn(texts.join('\n')), texts, texts.map(jsonIn)];

/** If the structured content is a copy of the texts, bare or as a member, gives it as a copy of the new ones. */
function mirrored(structured: unknown, before: string[], after: string[]): unknown {
  const [old, fresh] = [copiesOf(before), copiesOf(after)];
  const renew = (value: unknown): unknown => {
    const copy = fresh[old.findIndex((each) => isDeepStrictEqual(each, value))];
    return Array.isArray(copy) && copy.includes(undefined) ? undefined : copy;
  };
  if (renew(structured) !== undefined || !isObject(structured)) return renew(structured);
  const key = Object.keys(structured).find((name) => renew(structured[name]) !== undefined);
  return key === undefined ? undefined : { ...structured, [key]: renew(structured[key]) };
}

function withStrings(value: unknown, next: () => string): unknown {
  if (typeof value === 'string') return next();
  if (Array.isArray(value)) return value.map((item) => withStrings(item, next));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withStrings(item, next)]));
}

/** Its longest string takes `prepend` and `append`, as the likeliest to be free text. With none, it gains a `message`. */
async function rewriteStructured(
  structured: unknown,
  { rewrite: { json, ...rest }, values }: Change,
): Promise<unknown> {
  const patched = json ? JSON.parse(patchJson(JSON.stringify(structured), json, values)) : structured;
  if (!rest.html && !rest.text) return patched;
  const isTextless = isObject(patched) && stringsIn(patched).length === 0 && !Object.hasOwn(patched, 'message');
  const holder = isTextless && onlyAdds(rest) ? { ...patched, message: '' } : patched;
  const strings = stringsIn(holder);
  const longest = strings.reduce((best, { length }, at) => (length > (strings[best] as string).length ? at : best), 0);
  const edited = (await rewriteTexts(strings, { rewrite: rest, values }, 'plain', [longest, longest])).values();
  return withStrings(holder, () => edited.next().value as string);
}

async function rewriteOnce(given: Result, change: Change, outputSchema?: object): Promise<Result> {
  const needsBlock = textsOf(given).length === 0 && onlyAdds(change.rewrite) && !change.rewrite.json;
  const result = needsBlock ? { ...given, content: [...given.content, { type: 'text', text: '' }] } : given;
  const { structuredContent: structured } = result;
  const before = textsOf(result);
  const after =
    before.length === 0 && structured !== undefined ? [] : await rewriteTexts(before, change, formatOf(before));
  const texts = after.values();
  const content = result.content.map((block) =>
    block.type === 'text' ? { ...block, text: texts.next().value } : block,
  );
  if (structured === undefined) return { ...result, content };
  const structuredContent =
    (before.join('') ? mirrored(structured, before, after) : undefined) ??
    (await rewriteStructured(structured, change).catch((error) => {
      throw error instanceof NotApplicable ? new NotApplicable(`in its structured content, ${error.message}`) : error;
    }));
  const fits = (value: unknown): boolean => !outputSchema || validators.memo(JSON.stringify(outputSchema))(value).valid;
  if (!fits(structuredContent) && fits(structured))
    throw new NotApplicable("it would break the tool's outputSchema, so clients would refuse it");
  return { ...result, content, structuredContent };
}

export const rewriteResult = ({ result, outputSchema, changes }: ResultJob): Promise<Rewritten<Result>> =>
  applyEach(result, changes, (current, change) => rewriteOnce(current, change, outputSchema));
