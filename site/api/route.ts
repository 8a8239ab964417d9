import { type ZodObject, type ZodType, z } from 'zod';
import type { Id, Schemas } from '../collections/baseline.ts';
import type { Store } from '../collections/store.ts';
import { messageOf } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import { isReserved, MCP_PATH } from '../paths.ts';
import { compilePath, type PathParams, type PathPattern } from './path-pattern.ts';

export type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

type Shape = Record<string, ZodType>;
/** A zod object, or just its fields. */
type Fields = ZodObject | Shape;
type Output<Given> = Given extends ZodType
  ? z.output<Given>
  : Given extends Shape
    ? z.output<ZodObject<Given>>
    : object;

export interface RouteOptions<Params = Fields, Query = Fields, Body = ZodType | Shape> {
  /** Names the route in the card, in OpenAPI and as a tool. By default it is made of the verb and the path. */
  name?: string;
  description?: string;
  /** Only these roles may call it. */
  roles?: string[];
  status?: number;
  params?: Params;
  query?: Query;
  body?: Body;
  /** Offers the route as an MCP tool too. */
  tool?: boolean;
}

export interface Context<S extends Schemas = Schemas, Params = unknown, Query = unknown, Body = unknown> {
  params: Params;
  query: Query;
  body: Body;
  /** The signed-in user, else the acting user; null after signing out. */
  user: Id | null;
  role: string;
  /** Where the caller sees this site's root, with no trailing slash. */
  publicUrl: string;
  headers: Readonly<Record<string, string | string[] | undefined>>;
  store: Store<S>;
  /** The JSON object in `AGENTENV_WEBSITE_SETTINGS`. */
  settings: JsonObject;
  /** The zone given to `sync_time`. Time itself stays UTC. */
  timezone: string | undefined;
  /** Universe time: one instant for the whole request. */
  now(): Date;
  signIn(user: Id): void;
  signOut(): void;
  /** A 303 to a path of this site, to return after a form is posted. */
  redirect(path: string): Response;
}

type BoundParams<Path, Params> = Omit<PathParams<Path>, keyof Output<Params>> & Output<Params>;

export interface Declare<S extends Schemas> {
  <Path extends string>(path: Path, handler: (context: Context<S, PathParams<Path>>) => unknown): void;
  <
    Path extends string,
    Params extends Fields | undefined = undefined,
    Query extends Fields | undefined = undefined,
    Body extends ZodType | Shape | undefined = undefined,
  >(
    path: Path,
    options: RouteOptions<Params, Query, Body>,
    handler: (context: Context<S, BoundParams<Path, Params>, Output<Query>, Output<Body>>) => unknown,
  ): void;
}

export type Api<S extends Schemas> = Record<Lowercase<Method>, Declare<S>>;
export type Handler = (context: Context) => unknown;

export interface Route extends RouteOptions<ZodObject, ZodObject, ZodType> {
  method: Method;
  path: PathPattern;
  name: string;
  status: number;
  params: ZodObject;
  handler: Handler;
}

const toSchema = <T extends ZodType>(given: T | Shape | undefined): T | ZodObject | undefined =>
  given === undefined || '_zod' in given ? (given as T | undefined) : z.object(given);

function buildRoute(method: Method, pathText: string, options: RouteOptions, handler: Handler): Route {
  const path = compilePath(pathText);
  const declared = toSchema(options.params) ?? z.object({});
  const stray = Object.keys(declared.shape).find((name) => !Object.hasOwn(path.shape, name));
  if (stray) throw new Error(`params has "${stray}", which the path does not name`);
  if (method === 'GET' && options.body) throw new Error('a GET route has no body');
  if (options.roles?.length === 0) throw new Error('roles is empty: leave it out to allow every role');
  const undeclared = Object.entries(path.shape).filter(([name]) => !Object.hasOwn(declared.shape, name));
  return {
    ...options,
    method,
    path,
    name: options.name ?? [method.toLowerCase(), ...(path.openApiPath.match(/[A-Za-z0-9]+/g) ?? ['root'])].join('_'),
    status: options.status ?? 200,
    params: declared.safeExtend(Object.fromEntries(undeclared)),
    query: toSchema(options.query),
    body: toSchema(options.body),
    handler,
  };
}

function checkPlace(route: Route, others: Route[], healthPath: string): void {
  const { cardPath, source } = route.path;
  if (isReserved(cardPath)) throw new Error('the path is reserved');
  if (route.method === 'GET' && cardPath === healthPath) throw new Error('the path is the health path');
  if (others.some(({ name }) => name === route.name)) throw new Error(`the name "${route.name}" is taken`);
  if (others.some(({ method, path }) => method === route.method && path.source === source)) {
    throw new Error('it is declared twice');
  }
  const all = [...others, route];
  if (all.some(({ tool }) => tool) && all.some(({ path }) => path.cardPath === MCP_PATH)) {
    throw new Error(`a site with tools serves them at ${MCP_PATH}, so no route may have that path`);
  }
}

/** The `api` object, which adds to `routes`. */
export function createApi<S extends Schemas>(routes: Route[], healthPath: string): Api<S> {
  const declare = (method: Method): Declare<S> =>
    ((path: string, ...rest: [Handler] | [RouteOptions, Handler]): void => {
      const [options, handler] = rest.length === 1 ? [{}, rest[0]] : rest;
      try {
        if (Object.isFrozen(routes)) throw new Error('declare routes before calling listen');
        const route = buildRoute(method, path, options, handler);
        checkPlace(route, routes, healthPath);
        routes.push(route);
      } catch (error) {
        throw new Error(`${method} ${path}: ${messageOf(error)}`);
      }
    }) as Declare<S>;
  return {
    get: declare('GET'),
    post: declare('POST'),
    put: declare('PUT'),
    patch: declare('PATCH'),
    delete: declare('DELETE'),
  };
}
