import { isObject } from '../lib/issues.ts';
import { pythonLength, pythonTypeName } from '../lib/python.ts';
import { render, type Values } from './templates.ts';

const KEPT_KEY = /^(id|action|createdTime|fileName|kind|mimeType|modifiedTime|name|role|title|type)$|(Id|_id)$/;
const MAX_KEPT_LENGTH = 200;

const hide = (scalar: unknown): object => ({
  redacted: { type: pythonTypeName(scalar), ...(typeof scalar === 'string' && { len: pythonLength(scalar) }) },
});

/** Keeps the structure, and only those scalars whose key says that they identify something. */
export function redact(value: unknown, key = ''): unknown {
  if (Array.isArray(value)) return value.map((item) => redact(item, key));
  if (isObject(value))
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, redact(item, name)]));
  const kept = KEPT_KEY.test(key) && (typeof value !== 'string' || pythonLength(value) <= MAX_KEPT_LENGTH);
  return kept ? value : hide(value);
}

/** As `redact` on the rendered template, but what came from `values` is hidden whole, under every key. */
export function redactTemplated(template: unknown, values: Values, key = ''): unknown {
  if (Array.isArray(template)) {
    return template.map((item) => redactTemplated(item, values, key)).filter((item) => item !== undefined);
  }
  if (isObject(template)) {
    return Object.fromEntries(
      Object.entries(template).map(([name, item]) => [name, redactTemplated(item, values, name)]),
    );
  }
  const rendered = render(template, values);
  if (rendered === undefined) return undefined;
  if (rendered === template) return redact(template, key);
  // Even an object's keys are the request's text.
  if (Array.isArray(rendered) || isObject(rendered))
    return { redacted: { type: isObject(rendered) ? 'dict' : 'list' } };
  return hide(rendered);
}
