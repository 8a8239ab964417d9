import type { ZodType } from 'zod';
import type { JsonObject } from '../json.ts';
import { type JsonSchema, jsonSchemaOf } from './binding.ts';
import type { Route } from './route.ts';

const ERROR_SCHEMA = {
  type: 'object',
  properties: { error: { type: 'string' }, code: { type: 'string' } },
  required: ['error', 'code'],
};

const pointerTo = (component: string): string => `#/components/schemas/${component}`;
const failure = (description: string): JsonObject => ({
  description,
  content: { 'application/json': { schema: { $ref: pointerTo('Error') } } },
});

/** Points a schema's references at the place where it will stand in a larger document. */
export const relocate = (schema: JsonSchema, pointer: string): JsonSchema =>
  JSON.parse(JSON.stringify(schema), (key, value) =>
    key === '$ref' && typeof value === 'string' ? pointer + value.slice(1) : value,
  );

export function openApiDocument(title: string, routes: Route[]): JsonObject {
  const schemas: Record<string, JsonSchema> = { Error: ERROR_SCHEMA };

  const operationOf = (route: Route): JsonObject => {
    const describe = (part: string, schema: ZodType): { component: string; described: JsonSchema } => {
      const component = `${route.name}_${part}`.replace(/[^\w.-]/g, '_');
      const described = relocate(jsonSchemaOf(schema), pointerTo(component));
      if (part === 'body' || described.$defs) schemas[component] = described;
      return { component, described };
    };
    const parametersIn = (place: 'path' | 'query', fields: Route['query']): JsonObject[] => {
      const { properties = {}, required = [] } = fields ? describe(place, fields.meta({})).described : {};
      return Object.entries(properties).map(([name, schema]) => ({
        name,
        in: place,
        required: place === 'path' || required.includes(name),
        schema,
      }));
    };
    const parameters = [...parametersIn('path', route.params), ...parametersIn('query', route.query)];
    const body = route.body && { schema: { $ref: pointerTo(describe('body', route.body).component) } };
    const bodiless = route.status === 204 || route.status === 304;
    return {
      operationId: route.name,
      summary: route.description?.split('\n')[0],
      description: route.description,
      parameters,
      requestBody: body && {
        required: true,
        content: { 'application/json': body, 'application/x-www-form-urlencoded': body },
      },
      responses: {
        [route.status]: {
          description: 'Success',
          content: bodiless ? undefined : { 'application/json': { schema: {} } },
        },
        ...((body || parameters.length > 0) && { 400: failure('An argument is missing or malformed') }),
        ...(route.roles && { 403: failure('The caller does not have the role') }),
        default: failure('The request failed'),
      },
      'x-agentenv-roles': route.roles,
    };
  };

  const paths: Record<string, JsonObject> = {};
  for (const route of routes) {
    const { openApiPath } = route.path;
    paths[openApiPath] = { [route.method.toLowerCase()]: operationOf(route), ...paths[openApiPath] };
  }
  return { openapi: '3.1.0', info: { title, version: '1.0' }, paths, components: { schemas } };
}
