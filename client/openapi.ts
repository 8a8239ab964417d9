import { STATUS_CODES } from 'node:http';
import { z } from 'zod';
import { IDEMPOTENCY_KEY_HEADER, WEBHOOK_TOKEN_QUERY } from '../api/automations/addresses.ts';
import { managementRoutes, webhookRoutes } from '../api/automations/routes.ts';
import * as views from '../api/automations/views.ts';
import { DEFAULT_ENV } from '../api/env-document.ts';
import * as envRoutes from '../api/env-routes.ts';
import { EPISODE_ROUTES } from '../api/episodes.ts';
import { CODED_PATHS, EVALUATION_ROUTES } from '../api/evaluations.ts';
import type { Route } from '../api/route.ts';
import * as shapes from '../api/shapes.ts';
import { predicateSchema } from '../triggers/predicates.ts';
import { actionSchema } from '../triggers/schema/actions.ts';
import { triggerSchema } from '../triggers/schema/trigger.ts';
import { ROUTES, type RouteName } from './routes.ts';

type Json = Record<string, unknown>;

export const ROUTE_GROUPS: Record<string, Record<string, Route>> = {
  'Envs and rollouts': envRoutes.LIFECYCLE_ROUTES,
  'Tasks and episodes': EPISODE_ROUTES,
  Evaluations: EVALUATION_ROUTES,
  Triggers: envRoutes.TRIGGER_ROUTES,
  Logs: envRoutes.LOG_ROUTES,
  Clock: envRoutes.CLOCK_ROUTES,
  Tools: envRoutes.TOOL_ROUTES,
  Card: envRoutes.CARD_ROUTES,
  Automations: managementRoutes,
  Webhooks: webhookRoutes,
  Operations: envRoutes.OPERATION_ROUTES,
};

interface Particulars {
  headers?: string[];
  /** Other statuses that come with the usual answer. */
  statuses?: number[];
  /** The media types of an answer that is not one JSON value. */
  media?: string[];
  takesAnyBody?: boolean;
}

const keyed = { headers: [IDEMPOTENCY_KEY_HEADER] };
const ROLE_HEADERS = ['AgentEnv-Role', 'AgentEnv-Role-Key'];
const MCP_HEADERS = [...ROLE_HEADERS, 'Mcp-Session-Id'];

/** What the route tables leave to the handlers. */
const PARTICULARS: Partial<Record<RouteName, Particulars>> = {
  putEnv: { statuses: [201] },
  createRollout: keyed,
  createEvaluation: keyed,
  runAutomation: keyed,
  replayRun: keyed,
  callWebhook: { ...keyed, statuses: [200], takesAnyBody: true },
  callGithubWebhook: { headers: ['X-GitHub-Event', 'X-GitHub-Delivery'], takesAnyBody: true },
  step: { headers: ROLE_HEADERS },
  mcp: { headers: MCP_HEADERS, statuses: [202], media: ['application/json', 'text/event-stream'] },
  mcpStream: { headers: MCP_HEADERS, media: ['text/event-stream'] },
  trajectory: { media: ['application/jsonl'] },
  episodeTrajectory: { media: ['application/jsonl'] },
  health: { statuses: [503] },
  metrics: { media: ['text/plain'] },
  proxyCertificate: { media: ['application/x-pem-file'] },
};

const bearer = (description: string): Json => ({ type: 'http', scheme: 'bearer', description });

const SECURITY_SCHEMES = {
  token: bearer('The control token.'),
  account: bearer("The control token, or an account's token."),
  webhook: bearer("The automation's own secret. A trigger that names a sender takes that sender's signature instead."),
  webhookQuery: { type: 'apiKey', in: 'query', name: WEBHOOK_TOKEN_QUERY, description: 'The same secret.' },
  github: { type: 'apiKey', in: 'header', name: 'X-Hub-Signature-256', description: "GitHub's signature of the body." },
};

function securityOf(name: string, { access }: Route): Json[] {
  if (name === 'callGithubWebhook') return [{ github: [] }];
  if (access === 'webhook') return [{ webhook: [] }, { webhookQuery: [] }];
  return access === 'open' ? [] : [{ [access]: [] }];
}

const refusalSchema = z.object({ ok: z.literal(false).optional(), error: z.string().describe('The cause, in words') });

const componentUri = (id: string): string => `#/components/schemas/${id}`;
const titled = (name: string): string => name.replace(/(View)?Schema$/, '').replace(/^./, (it) => it.toUpperCase());

/** Named schemas, as one side of an exchange sees them: a key with a default is optional only on the way in. */
class Components {
  private readonly registry = z.registry<{ id: string }>();

  constructor(
    private readonly io: 'input' | 'output',
    known: Record<string, unknown>,
  ) {
    for (const [name, schema] of Object.entries(known)) if (schema instanceof z.ZodType) this.refer(name, schema);
  }

  /** `name` is for a schema that has none yet. */
  refer(name: string, schema: z.ZodType): Json {
    if (!this.registry.has(schema)) this.registry.add(schema, { id: titled(name) });
    return { $ref: componentUri(this.registry.get(schema)?.id as string) };
  }

  schemas(): Json {
    const { schemas } = z.toJSONSchema(this.registry, { io: this.io, uri: componentUri });
    return Object.fromEntries(Object.entries(schemas).map(([id, { $id, $schema, ...schema }]) => [id, schema]));
  }
}

function parametersOf({ path, perEnv, query }: Route, headers: string[]): Json[] {
  const text = { type: 'string' };
  const { properties = {}, required = [] } = query ? z.toJSONSchema(query, { io: 'input' }) : {};
  return [
    ...(perEnv ? [{ name: 'env', in: 'path', required: true, schema: { ...text, default: DEFAULT_ENV } }] : []),
    ...Array.from(path.matchAll(/:(\w+)/g), ([, name]) => ({ name, in: 'path', required: true, schema: text })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: 'query',
      required: required.includes(name),
      schema,
    })),
    ...headers.map((name) => ({ name, in: 'header', schema: text })),
  ];
}

const asJson = (schema: Json): Json => ({ 'application/json': { schema } });

function operationOf(name: string, route: Route, inputs: Components, outputs: Components): Json {
  const { headers = [], statuses = [], media, takesAnyBody } = PARTICULARS[name as RouteName] ?? {};
  const { body, response, status = 200 } = route;
  const content = response
    ? asJson(outputs.refer(`${name}Answer`, response))
    : media && Object.fromEntries(media.map((type) => [type, {}]));
  const error = CODED_PATHS.test(route.path) ? views.automationErrorSchema : refusalSchema;
  return {
    operationId: name,
    summary: route.summary,
    tags: Object.keys(ROUTE_GROUPS).filter((tag) => Object.hasOwn(ROUTE_GROUPS[tag] as object, name)),
    security: securityOf(name, route),
    parameters: parametersOf(route, headers),
    ...(takesAnyBody && { requestBody: { content: { '*/*': {} } } }),
    ...(body && {
      requestBody: { required: !body.safeParse({}).success, content: asJson(inputs.refer(`${name}Request`, body)) },
    }),
    responses: {
      ...Object.fromEntries(
        [status, ...statuses].map((code) => [code, { description: STATUS_CODES[code], ...(content && { content }) }]),
      ),
      default: { description: 'A refusal, with its cause', content: asJson(outputs.refer('refusal', error)) },
    },
  };
}

/** The whole HTTP API, from the tables that serve it. */
export function openApiDocument(version: string, serverUrl: string): Json {
  const inputs = new Components('input', { predicateSchema, actionSchema, triggerSchema });
  const outputs = new Components('output', { ...shapes, ...views, storedPredicate: predicateSchema });
  const paths: Record<string, Json> = {};
  for (const [name, route] of Object.entries<Route>(ROUTES)) {
    const path = `${route.perEnv ? '/envs/{env}' : ''}${route.path.replace(/:(\w+)/g, '{$1}')}`;
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operationOf(name, route, inputs, outputs) };
  }
  return {
    openapi: '3.1.0',
    info: {
      title: 'Stagecue',
      version,
      description:
        'The routes under `/envs/default` are also served at the root. ' +
        '`/envs/{env}/website/{app}/` and `/envs/{env}/svc/{name}/` pass any request on to a site, which has its own API.',
      license: { name: 'MIT', identifier: 'MIT' },
    },
    servers: [{ url: serverUrl }],
    tags: Object.keys(ROUTE_GROUPS).map((name) => ({ name })),
    paths,
    components: { securitySchemes: SECURITY_SCHEMES, schemas: { ...inputs.schemas(), ...outputs.schemas() } },
  };
}
