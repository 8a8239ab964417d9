import { z } from 'zod';
import { abilitiesOf, type Card } from '../../api/card.ts';
import { type CARD_ROUTES, ENV_ROUTES } from '../../api/env-routes.ts';
import type { Route } from '../../api/route.ts';
import { asAgentsSeeIt } from '../../envs/hidden.ts';
import { distinctBackends } from '../../envs/upstreams.ts';
import { causeOf } from '../../lib/cause.ts';
import { isObject } from '../../lib/issues.ts';
import { jsonOrText } from '../../triggers/paths.ts';
import { dataAddress, hasOwnCopy } from '../../upstreams/sharing.ts';
import { withoutHiddenTools } from '../mcp/listing.ts';
import type { Handlers } from './router.ts';

type RouteName = keyof typeof ENV_ROUTES;

const FEATURES = [
  'named_executors',
  'provoking_roles',
  'action_delay',
  'executor_hours',
  'unless',
  'website',
  'executor_hours_time_zone',
  'next_event_at',
  'notify',
  'website_op',
];

const DATA_METHODS = ['data/reset', 'data/add', 'data/get'];
const DATA_TIMEOUT_MS = 3600_000;

/** Only the top level of a body: clients read which arguments a method takes, and the card goes to agents too. */
function requestOf({ body }: Route): object | undefined {
  if (!body) return undefined;
  const { properties = {}, required } = z.toJSONSchema(body, { io: 'input', unrepresentable: 'any' });
  const outline = Object.entries(properties).map(([name, schema]) => [
    name,
    { type: isObject(schema) ? schema.type : undefined },
  ]);
  return { type: 'object', properties: Object.fromEntries(outline), required };
}

function extension(name: string, description: string, routes: Record<string, RouteName>, params = {}): object {
  const methods = Object.entries(routes).map(([method, routeName]) => {
    const route: Route = ENV_ROUTES[routeName];
    return [method, { method: route.method, endpoint: route.path, request: requestOf(route) }] as const;
  });
  const endpoint = methods[0]?.[1].endpoint;
  return {
    uri: `urn:agentenv:${name}/v1`,
    description,
    required: false,
    params: { endpoint, ...params, methods: Object.fromEntries(methods) },
  };
}

const extensions = (): object[] => [
  extension(
    'triggers',
    'Changes the world when something happens',
    { register: 'register', remove: 'remove', clear: 'clear', state: 'state', config: 'configure' },
    { features: FEATURES },
  ),
  extension('clock', 'Virtual time', {
    get_time: 'time',
    set_time: 'setTime',
    advance: 'advance',
    clear: 'clearClock',
    state: 'clock',
    set_rate: 'setRate',
    watch: 'watchClock',
    next: 'next',
  }),
  extension('enable-tool', 'Lets a role use tools', { enable: 'enableTools' }),
  extension('disable-tool', 'Keeps tools from a role', { disable: 'disableTools' }),
  extension('trajectory', 'What the agent and the triggers did', { get: 'trajectory' }),
  extension('state', 'Tools and tool rules', { get: 'tools' }),
  extension('step', 'Lists and calls tools over plain HTTP', { step: 'step' }),
  extension('notifications', 'What notify actions have queued', { take: 'takeNotifications' }),
];

let ownExtensions: object[] | undefined;

/** A child's card with its endpoints as they are reached through the gateway. */
function underService(card: Card, key: string): Card {
  const prefixed = (path: string | undefined): string | undefined =>
    path?.startsWith('/') ? `/svc/${key}${path}` : path;
  const child = structuredClone(card);
  child.url = prefixed(child.url);
  for (const offered of child.additionalInterfaces ?? []) offered.url = prefixed(offered.url) as string;
  for (const { params } of child.capabilities?.extensions ?? []) {
    for (const target of params ? [params, ...Object.values(params.methods ?? {})] : [])
      target.endpoint = prefixed(target.endpoint);
  }
  return child;
}

export const cardHandlers: Handlers<typeof CARD_ROUTES> = {
  async card({ gateway: { world }, env }) {
    const children = distinctBackends(asAgentsSeeIt(env)).map(async ({ name, upstream }) => {
      const card = await world.card(upstream).catch(() => null);
      return card ? [underService(withoutHiddenTools(env, upstream, card), name)] : [];
    });
    ownExtensions ??= extensions();
    return {
      name: env.id,
      protocolVersion: '1.0',
      url: ENV_ROUTES.dataPlane.path,
      preferredTransport: 'JSONRPC',
      additionalInterfaces: [{ url: ENV_ROUTES.mcp.path, transport: 'mcp' }],
      capabilities: { extensions: ownExtensions },
      children_environments: (await Promise.all(children)).flat(),
    };
  },

  async dataPlane({ gateway: { world, envs }, env, ctx, body }) {
    const failure = (code: number, message: string) => ({
      jsonrpc: '2.0',
      id: (isObject(body) && body.id) ?? null,
      error: { code, message },
    });
    if (!isObject(body)) return { ...failure(-32600, 'Invalid request'), id: null };
    if (!DATA_METHODS.includes(body.method as string))
      return failure(-32601, `Method not found: ${JSON.stringify(body.method)}`);
    const [only, ...others] = distinctBackends(env);
    if (!only || others.length > 0) {
      return failure(-32000, `${body.method} needs exactly one backing server; call each at /svc/<name>/agentenv`);
    }
    try {
      const call = {
        method: 'POST',
        target: ENV_ROUTES.dataPlane.path,
        body,
        caller: { forWorld: true },
        control: true,
        timeoutMs: DATA_TIMEOUT_MS,
      };
      const isShared = !hasOwnCopy(env, only.upstream, abilitiesOf(world.knownCard(only.upstream)));
      const { status, text } = await world.callSite(env, only.upstream, call);
      if (isShared && body.method !== 'data/get') envs.reportSharedWrite(env, dataAddress(only.upstream));
      const answer = jsonOrText(text);
      if (!isObject(answer)) return failure(-32000, `${only.name} answered HTTP ${status}, and not with JSON-RPC`);
      ctx.status = status;
      return answer;
    } catch (error) {
      return failure(-32000, `${only.name} could not be reached: ${causeOf(error)}`);
    }
  },
};
