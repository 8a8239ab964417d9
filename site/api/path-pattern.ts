import { unescape as percentDecode } from 'node:querystring';
import { type ZodType, z } from 'zod';

const CONVERTERS = {
  str: { pattern: '[^/]+', schema: z.string() },
  int: { pattern: '[0-9]+', schema: z.int() },
  float: { pattern: '[0-9]+(?:\\.[0-9]+)?', schema: z.number() },
  uuid: { pattern: '[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}', schema: z.guid() },
  path: { pattern: '.*', schema: z.string() },
};

type SegmentParam<Segment> = Segment extends `{${infer Name}:${'int' | 'float'}}`
  ? Record<Name, number>
  : Segment extends `{${infer Name}:${string}}`
    ? Record<Name, string>
    : Segment extends `{${infer Name}}` | `:${infer Name}`
      ? Record<Name, string>
      : unknown;

export type PathParams<Path> = Path extends `${infer Head}/${infer Rest}`
  ? SegmentParam<Head> & PathParams<Rest>
  : SegmentParam<Path>;

export interface PathPattern {
  /** As the card spells it: `/loans/{id:int}`. */
  cardPath: string;
  /** As OpenAPI spells it: `/loans/{id}`. */
  openApiPath: string;
  /** Equal for two patterns that match the same paths. */
  source: string;
  shape: Record<string, ZodType>;
  match(path: string): Record<string, string> | undefined;
}

const PARAMETER = /^\{([A-Za-z_]\w*)(?::(str|int|float|uuid|path))?\}$/;

export function compilePath(path: string): PathPattern {
  if (!path.startsWith('/')) throw new Error('a path must start with "/"');
  const cardPath = path.replace(/\/:(\w+)(?=\/|$)/g, '/{$1}');
  const shape: Record<string, ZodType> = {};
  const source = cardPath
    .split('/')
    .map((segment) => {
      const [, name, converter = 'str'] = PARAMETER.exec(segment) ?? [];
      if (!name) {
        if (/^[:*]|[{}?#]/.test(segment)) {
          throw new Error(`"${segment}" is not a parameter: write :name, {name} or {name:int|float|uuid|path}`);
        }
        return encodeURI(segment).replace(/[$()*+.]/g, '\\$&');
      }
      if (Object.hasOwn(shape, name)) throw new Error(`the path names "${name}" twice`);
      const { pattern, schema } = CONVERTERS[converter as keyof typeof CONVERTERS];
      shape[name] = schema;
      return `(${pattern})`;
    })
    .join('/');
  const regex = new RegExp(`^${source}$`);
  const names = Object.keys(shape);

  const match = (candidate: string): Record<string, string> | undefined => {
    const found = regex.exec(candidate);
    if (!found) return undefined;
    const values: Record<string, string> = {};
    for (const [index, name] of names.entries()) values[name] = percentDecode(found[index + 1] as string);
    return values;
  };
  return { cardPath, openApiPath: cardPath.replace(/:\w+\}/g, '}'), source, shape, match };
}
