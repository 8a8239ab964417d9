import type { z } from 'zod';
import { automationRoutes } from '../api/automations/routes.ts';
import { ENV_ROUTES } from '../api/env-routes.ts';
import { EVALUATION_ROUTES } from '../api/evaluations.ts';
import type { ResponseOf } from '../api/route.ts';

export const ROUTES: typeof ENV_ROUTES & typeof automationRoutes & typeof EVALUATION_ROUTES = {
  ...ENV_ROUTES,
  ...automationRoutes,
  ...EVALUATION_ROUTES,
};

type Routes = typeof ROUTES;
export type RouteName = keyof Routes;

/** A schema that tidies its input first accepts anything, so what it gives is the better guide. */
type Accepted<Schema extends z.ZodType> = unknown extends z.input<Schema> ? z.output<Schema> : z.input<Schema>;

type ParamsIn<Path> = Path extends `${string}:${infer Rest}`
  ? Rest extends `${infer Name}/${infer Tail}`
    ? Name | ParamsIn<Tail>
    : Rest
  : never;

export type Body<Name extends RouteName> = Routes[Name] extends { body: infer Schema extends z.ZodType }
  ? Accepted<Schema>
  : never;

export type Query<Name extends RouteName> = Routes[Name] extends { query: infer Schema extends z.ZodType }
  ? Partial<z.output<Schema>>
  : never;

/** An answer that is not one JSON value is given as text. */
export type Answer<Name extends RouteName> = Routes[Name] extends { response: z.ZodType }
  ? ResponseOf<Routes[Name]>
  : string;

export type Params<Name extends RouteName> = Record<ParamsIn<Routes[Name]['path']>, string> &
  (Routes[Name] extends { perEnv: true } ? { env: string } : unknown);

export type EnvRouteName = { [Name in RouteName]: Routes[Name] extends { perEnv: true } ? Name : never }[RouteName];
