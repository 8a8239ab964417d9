import { type ZodType, z } from 'zod';

// A gateway names a request's `op` by these same patterns, so the two always choose the same route.
const CONVERTERS = {
  str: { pattern: '[^/]+', schema: z.string() },
  int: { pattern: '[0-9]+', schema: z.int() },
  float: { pattern: '[0-9]+(?:\\.[0-9]+)?', schema: z.number() },
  uuid: { pattern: '[0-9a-fA-F]{8}-?(?:[0-9a-fA-F]{4}-?){3}[0-9a-fA-F]{12}', schema: z.guid() },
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
  /** Takes a routing path, and gives its parameters fully decoded. */
  match(path: string): Record<string, string> | undefined;
  /** The same values, with each uuid in lower case and with its dashes. */
  normalise(values: Record<string, string>): Record<string, string>;
  /** The path that has these values. */
  fill(values: Record<string, string>): string;
}

const PARAMETER = /^\{([A-Za-z_]\w*)(?::(str|int|float|uuid|path))?\}$/;

const plainUuid = (text: string): string =>
  text
    .toLowerCase()
    .replaceAll('-', '')
    .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');

export function compilePath(path: string): PathPattern {
  if (!path.startsWith('/')) throw new Error('a path must start with "/"');
  if (path.includes('%')) throw new Error('a path is matched decoded, so it can have no "%"');
  const cardPath = path.replace(/\/:(\w+)(?=\/|$)/g, '/{$1}');
  const shape: Record<string, ZodType> = {};
  const uuids: string[] = [];
  const source = cardPath
    .split('/')
    .map((segment) => {
      const [, name, converter = 'str'] = PARAMETER.exec(segment) ?? [];
      if (!name) {
        if (/^[:*]|[{}?#]/.test(segment)) {
          throw new Error(`"${segment}" is not a parameter: write :name, {name} or {name:int|float|uuid|path}`);
        }
        return segment.replace(/[$()*+.[\\\]^|]/g, '\\$&');
      }
      if (Object.hasOwn(shape, name)) throw new Error(`the path names "${name}" twice`);
      const { pattern, schema } = CONVERTERS[converter as keyof typeof CONVERTERS];
      shape[name] = schema;
      if (converter === 'uuid') uuids.push(name);
      return `(${pattern})`;
    })
    .join('/');
  const regex = new RegExp(`^${source}$`, 's');
  const names = Object.keys(shape);

  const match = (candidate: string): Record<string, string> | undefined => {
    const found = regex.exec(candidate);
    if (!found) return undefined;
    const values: Record<string, string> = {};
    for (const [index, name] of names.entries()) values[name] = decodeURIComponent(found[index + 1] as string);
    return values;
  };
  const normalise = (values: Record<string, string>): Record<string, string> => {
    const plain = { ...values };
    for (const name of uuids) plain[name] = plainUuid(values[name] as string);
    return plain;
  };
  const fill = (values: Record<string, string>): string =>
    cardPath.replace(/\{(\w+)(?::(\w+))?\}/g, (_, name: string, converter?: string) => {
      const encoded = encodeURIComponent(values[name] as string).replaceAll('%3A', ':');
      return converter === 'path' ? encoded.replaceAll('%2F', '/') : encoded;
    });
  return { cardPath, openApiPath: cardPath.replace(/:\w+\}/g, '}'), source, shape, match, normalise, fill };
}
