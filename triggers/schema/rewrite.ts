import { z } from 'zod';
import { selectorFault } from '../../lib/html.ts';
import { document, parsedBy } from '../../lib/issues.ts';
import { compileSearch } from '../regex/search.ts';
import { renderMarkup } from '../rewrites/escapes.ts';
import { placeholdersIn } from '../templates.ts';
import { selector, templated } from './fields.ts';

const MAX_EDITS = 100;
export const HTML_PLACES = ['prepend', 'append', 'before', 'after', 'replace'] as const;

const text = templated(z.string('must be a string; put it in quotes'));

const markup = parsedBy((template) => {
  renderMarkup(template, Object.fromEntries(placeholdersIn(template).map(({ name }) => [name, ''])));
}, 'must be a string of HTML').optional();

const select = selector.superRefine((css, ctx) => {
  const fault = css.includes('${') ? 'a placeholder cannot stand in one' : selectorFault(css);
  if (fault) ctx.addIssue({ code: 'custom', message: `is not a CSS selector: ${fault}` });
});

const htmlEdit = document({
  select,
  prepend: markup,
  append: markup,
  before: markup,
  after: markup,
  replace: markup,
  remove: z.literal(true, 'must be true').optional(),
}).refine(
  (edit) => [...HTML_PLACES, 'remove' as const].filter((key) => edit[key] !== undefined).length === 1,
  `needs exactly one of ${HTML_PLACES.join(', ')} and remove`,
);

const POINTER = 'must be a JSON Pointer, such as /items/0/price';
const pointer = templated(z.string(POINTER).regex(/^(\/([^~/]|~[01])*)*$/, POINTER));
const OPERATIONS = ['add', 'remove', 'replace', 'move', 'copy', 'test'] as const;
const takesFrom = (op: string): boolean => op === 'move' || op === 'copy';

const jsonEdit = document({
  op: z.enum(OPERATIONS, `must be one of ${OPERATIONS.join(', ')}`),
  path: pointer,
  from: pointer.optional(),
  value: templated(z.unknown()).optional(),
})
  .refine(
    ({ op, from }) => takesFrom(op) === (from !== undefined),
    "'from' goes with move and copy, and only with them",
  )
  .refine(
    ({ op, value }) => (takesFrom(op) || op === 'remove') === (value === undefined),
    "'value' goes with add, replace and test, and only with them",
  );

const textEdit = document({
  prepend: text.optional(),
  append: text.optional(),
  replace: document({ regex: parsedBy(compileSearch, 'invalid regex: it must be a string'), with: text }).optional(),
}).refine(
  ({ prepend, append, replace }) => prepend || append || replace,
  "needs one of 'prepend', 'append' and 'replace'",
);

const edits = <T extends z.ZodType>(edit: T) => {
  const message = `must be a list of 1 to ${MAX_EDITS} edits`;
  return z.array(edit, message).min(1, message).max(MAX_EDITS, message).optional();
};

export const rewriteSchema = document({
  html: edits(htmlEdit),
  json: edits(jsonEdit),
  text: textEdit.optional(),
}).refine(({ html, json, text }) => html ?? json ?? text, "needs one of 'html', 'json' and 'text'");

export type Rewrite = z.infer<typeof rewriteSchema>;
export type HtmlEdit = z.infer<typeof htmlEdit>;
export type JsonEdit = z.infer<typeof jsonEdit>;

/** The parts that may hold placeholders. */
export const rewriteTemplates = ({ html = [], json = [], text }: Rewrite = {}): unknown[] => [
  html.map((edit) => HTML_PLACES.map((place) => edit[place])),
  json.map(({ path, from, value }) => [path, from, value]),
  [text?.prepend, text?.append, text?.replace?.with],
];
