import { type ZodType, z } from 'zod';
import { describeIssues, InvalidParams } from '../errors.ts';
import { isObject, type JsonObject } from '../json.ts';

type Schema = z.core.$ZodType;

/** `text` is a path, query or form: every value is a string, and a list is a repeated key. */
export type Encoding = 'text' | 'json';

const NUMBER = /^\s*[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?\s*$/i;
const TRUE = /^(true|1|yes|on)$/i;
const FALSE = /^(false|0|no|off)$/i;
const isoDate = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);
const isoLocalTime = z.iso.datetime({ local: true });

const definitionOf = (schema: Schema): z.core.$ZodTypes['_zod']['def'] => (schema as z.core.$ZodTypes)._zod.def;
const accepts = (schema: Schema, value: unknown): boolean => z.safeParse(schema, value).success;

function fromString(schema: Schema, text: string): unknown {
  switch (definitionOf(schema).type) {
    case 'number':
      return NUMBER.test(text) ? Number(text) : text;
    case 'bigint':
      return /^-?\d{1,100}$/.test(text) ? BigInt(text) : text;
    case 'boolean':
      return TRUE.test(text) || (FALSE.test(text) ? false : text);
    case 'date':
      if (accepts(isoDate, text)) return new Date(text);
      // Universe time is UTC, whatever the machine's zone.
      return accepts(isoLocalTime, text) ? new Date(`${text}Z`) : text;
    case 'enum':
    case 'literal': {
      const values = [...(schema._zod.values ?? [])];
      return values.includes(text) ? text : (values.find((value) => String(value) === text) ?? text);
    }
    default:
      return text;
  }
}

function coerceField(schema: Schema, value: unknown, encoding: Encoding): unknown {
  if (encoding === 'text') {
    // A form sends "" for a field left blank, and nothing for an empty selection.
    if (value === '' && !accepts(schema, '')) return undefined;
    if (value === undefined && definitionOf(schema).type === 'array') return [];
  }
  return value === undefined ? value : coerce(schema, value, encoding);
}

/** Turns strings into what the schema asks for. What does not convert is left for the schema to refuse. */
export function coerce(schema: Schema, value: unknown, encoding: Encoding): unknown {
  const definition = definitionOf(schema);
  if ('innerType' in definition) return coerce(definition.innerType, value, encoding);
  switch (definition.type) {
    case 'pipe':
      return coerce(definition.in, value, encoding);
    case 'lazy':
      return coerce(definition.getter(), value, encoding);
    case 'union':
      if (accepts(schema, value)) return value;
      return (
        definition.options.map((option) => coerce(option, value, encoding)).find((each) => accepts(schema, each)) ??
        value
      );
    case 'array': {
      const items = encoding === 'text' && !Array.isArray(value) ? [value] : value;
      return Array.isArray(items) ? items.map((item) => coerce(definition.element, item, encoding)) : items;
    }
    case 'object': {
      if (!isObject(value)) return value;
      const coerced = { ...value };
      for (const key in definition.shape) {
        const field = coerceField(definition.shape[key] as Schema, value[key], encoding);
        if (field === undefined) delete coerced[key];
        else coerced[key] = field;
      }
      return coerced;
    }
    default: {
      const single = encoding === 'text' && Array.isArray(value) ? value.at(-1) : value;
      return typeof single === 'string' ? fromString(schema, single) : single;
    }
  }
}

export function bind<T>(schema: ZodType<T>, value: unknown, encoding: Encoding, ...where: string[]): T {
  const parsed = schema.safeParse(coerce(schema, value, encoding));
  if (!parsed.success) throw new InvalidParams(describeIssues(parsed.error, ...where));
  return parsed.data;
}

export interface JsonSchema extends JsonObject {
  properties?: Record<string, JsonObject>;
  required?: string[];
  $defs?: JsonObject;
}

/** What a caller may send for this schema. */
export function jsonSchemaOf(schema: ZodType): JsonSchema {
  const { $schema: _, ...described } = z.toJSONSchema(schema, {
    io: 'input',
    unrepresentable: 'any',
    override: ({ zodSchema, jsonSchema }) => {
      const { type } = definitionOf(zodSchema);
      if (type === 'date') Object.assign(jsonSchema, { type: 'string', format: 'date-time' });
      if (type === 'bigint') Object.assign(jsonSchema, { type: 'string', pattern: '^-?\\d+$' });
    },
  });
  return described as JsonSchema;
}
