import { ZodObject, z } from 'zod';
import type { JsonObject } from '../json.ts';
import { bind, type JsonSchema, jsonSchemaOf } from './binding.ts';
import type { Arguments } from './call.ts';
import type { Route } from './route.ts';

export interface Tool {
  route: Route;
  listing: { name: string; description: string; inputSchema: JsonSchema };
  bind(given: JsonObject): Arguments;
}

/** A tool takes the route's path, query and body fields side by side. A body that is no object goes under `body`. */
function toolFor(route: Route): Tool {
  const { params, query, body } = route;
  const bodyFields = body instanceof ZodObject ? body.shape : body && { body };
  const fields = [params.shape, query?.shape, bodyFields].flatMap((shape) => Object.entries(shape ?? {}));
  const repeated = fields.find(([name], index) => fields.findIndex(([other]) => other === name) !== index);
  if (repeated) throw new Error(`Tool ${route.name} has two arguments named "${repeated[0]}". Rename one.`);

  const bindArguments = (given: JsonObject): Arguments => {
    const rest = new Map(Object.entries(given));
    const take = (schema: ZodObject): unknown => {
      const entries = [...rest].filter(([name]) => Object.hasOwn(schema.shape, name));
      for (const [name] of entries) rest.delete(name);
      return bind(schema, Object.fromEntries(entries), 'json');
    };
    return {
      params: take(params),
      query: query && take(query),
      body: body && bind(body, body instanceof ZodObject ? Object.fromEntries(rest) : given.body, 'json'),
    };
  };
  return {
    route,
    listing: {
      name: route.name,
      description: route.description ?? `${route.method} ${route.path.openApiPath}`,
      inputSchema: jsonSchemaOf(z.object(Object.fromEntries(fields))),
    },
    bind: bindArguments,
  };
}

export const toolsOf = (routes: Route[]): Tool[] => routes.filter(({ tool }) => tool).map(toolFor);
