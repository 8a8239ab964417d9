// Resources, prompts, completion and logging. One server's answers pass as they are, and several servers' are merged.

import { finished } from 'node:stream/promises';
import { asAgentsSeeIt } from '../../envs/hidden.ts';
import { causeOf } from '../../lib/cause.ts';
import { CallCancelled, deliveryOfError } from '../../lib/delivery.ts';
import { isObject } from '../../lib/issues.ts';
import {
  INTERNAL_ERROR,
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  type RpcAnswer,
  type RpcCall,
  type RpcParams,
  rpcError,
} from '../../lib/json-rpc.ts';
import { isExecutorRole } from '../../triggers/config.ts';
import { shorten } from '../../triggers/labels.ts';
import { isBadCall } from '../../upstreams/mcp-transport.ts';
import { type From, LIST_METHODS, type ListName, type ServerLink } from '../../upstreams/world.ts';
import { withAnswerMemory } from './answer-memory.ts';
import { CALL_TIMEOUT_MS } from './call.ts';
import { reportTroubles } from './listing.ts';
import type { ClientCall, Visit } from './visit.ts';

type Named = [name: string, link: ServerLink];

type Route = (visit: Visit, call: RpcCall, client?: ClientCall) => Promise<RpcAnswer>;

const NOT_OFFERED: RpcAnswer = rpcError(METHOD_NOT_FOUND, 'Method not found');

/** The field that tells one item of a list from another. */
const KEYS = { tools: 'name', prompts: 'name', resources: 'uri', resourceTemplates: 'uriTemplate' } as const;

const keyOf = (list: ListName, item: unknown): string => String(isObject(item) && item[KEYS[list]]);

/** Marks the env, and gives the answer that the agent gets in place of the server's. */
async function reportFailure({ gateway, served }: Visit, server: string, method: string, error: unknown) {
  const detail = shorten(`the MCP server ${server} did not serve ${method}: ${causeOf(error)}`, 300);
  const kind = deliveryOfError(error) === 'not-sent' ? 'not_served' : 'answer_lost';
  await reportTroubles(gateway, served.env, [{ kind, detail }]);
  return rpcError(INTERNAL_ERROR, detail);
}

/** The servers that have answered. One that has not is left out, which marks the env. */
export async function openServers(visit: Visit, method: string): Promise<Named[]> {
  const links = visit.gateway.world.links(asAgentsSeeIt(visit.served.env));
  await Promise.all(
    links.map(([name, link]) => link.open().catch((error) => reportFailure(visit, name, method, error))),
  );
  return links.filter(([, link]) => link.handshake);
}

const serversWith = async (visit: Visit, capability: string, method: string): Promise<Named[]> =>
  (await openServers(visit, method)).filter(([, link]) => link.handshake?.capabilities?.[capability]);

const fromOf = ({ served: { env }, role, session }: Visit): From => ({
  env,
  caller: { role, session, forWorld: isExecutorRole(env.live.config, role) },
});

async function askServer(visit: Visit, [name, link]: Named, call: RpcCall, client?: ClientCall): Promise<RpcAnswer> {
  const { open } = visit;
  const from = fromOf(visit);
  const options = { timeoutMs: CALL_TIMEOUT_MS, requester: client?.requester, signal: client?.cancelled };
  try {
    return await withAnswerMemory(
      (awaitMemory) => link.request(call, from, from.caller.forWorld ? options : { ...options, awaitMemory }),
      () => finished(open.response),
    );
  } catch (error) {
    if (error instanceof CallCancelled || open.isCut) return rpcError(INTERNAL_ERROR, causeOf(error));
    if (isBadCall(error)) return rpcError(INVALID_PARAMS, (error as Error).message);
    return reportFailure(visit, name, call.method, error);
  }
}

/** The first result, or else the first error. */
async function askInTurn(visit: Visit, servers: Named[], call: RpcCall, client?: ClientCall): Promise<RpcAnswer> {
  let refusal: RpcAnswer | undefined;
  for (const server of servers) {
    const answer = await askServer(visit, server, call, client);
    if (answer.result) return answer;
    refusal ??= answer;
  }
  return refusal ?? NOT_OFFERED;
}

const itemsOf = (visit: Visit, [name, link]: Named, list: ListName, fresh: boolean): Promise<unknown[]> =>
  link
    .items(list, fromOf(visit), fresh)
    .catch((error) => reportFailure(visit, name, LIST_METHODS[list], error).then(() => []));

/** Where two servers list one name or URI, the first has it. */
const mergedList =
  (capability: string, list: ListName): Route =>
  async (visit, call, client) => {
    const servers = await serversWith(visit, capability, call.method);
    if (servers.length < 2) return askInTurn(visit, servers, call, client);
    const byKey = new Map<string, unknown>();
    for (const item of (await Promise.all(servers.map((server) => itemsOf(visit, server, list, true)))).flat())
      if (!byKey.has(keyOf(list, item))) byKey.set(keyOf(list, item), item);
    return { result: { [list]: [...byKey.values()] } };
  };

/** How well a server's lists fit a name or URI: wholly, or by the length of a template's fixed start. */
async function fitOf(visit: Visit, server: Named, capability: string, wanted: string): Promise<number> {
  const lists: ListName[] = capability === 'prompts' ? ['prompts'] : ['resources', 'resourceTemplates'];
  const listed = lists.map(async (list) =>
    (await itemsOf(visit, server, list, false)).map((item) => keyOf(list, item)),
  );
  const [keys = [], templates = []] = await Promise.all(listed);
  if (keys.includes(wanted) || templates.includes(wanted)) return Number.MAX_SAFE_INTEGER;
  const starts = templates.map((template) => template.split('{')[0] as string);
  return starts.reduce((best, start) => (wanted.startsWith(start) ? Math.max(best, start.length) : best), 0);
}

/** The servers that fit best. A tool may link to a resource that no list has, and then all of them are tried. */
async function askOwner(visit: Visit, { name, uri }: RpcParams, call: RpcCall, client?: ClientCall) {
  const capability = uri === undefined ? 'prompts' : 'resources';
  const servers = await serversWith(visit, capability, call.method);
  if (servers.length < 2) return askInTurn(visit, servers, call, client);
  const fits = await Promise.all(servers.map((server) => fitOf(visit, server, capability, String(uri ?? name))));
  const best = Math.max(...fits);
  const owners = servers.filter((_, at) => fits[at] === best);
  return askInTurn(visit, best === Number.MAX_SAFE_INTEGER ? owners.slice(0, 1) : owners, call, client);
}

const toOwner: Route = (visit, call, client) => askOwner(visit, call.params ?? {}, call, client);

const ROUTES = {
  'prompts/list': mergedList('prompts', 'prompts'),
  'resources/list': mergedList('resources', 'resources'),
  'resources/templates/list': mergedList('resources', 'resourceTemplates'),
  'prompts/get': toOwner,
  'resources/read': toOwner,
  'resources/subscribe': toOwner,
  'resources/unsubscribe': toOwner,

  async 'completion/complete'(visit, call, client) {
    const servers = await serversWith(visit, 'completions', call.method);
    if (servers.length === 0) return NOT_OFFERED;
    const answer = await askOwner(visit, call.params?.ref as RpcParams, call, client);
    // We offered completion for another server's sake.
    return answer.error?.code === METHOD_NOT_FOUND ? { result: { completion: { values: [] } } } : answer;
  },

  async 'logging/setLevel'(visit, call, client) {
    const servers = await serversWith(visit, 'logging', call.method);
    const answers = await Promise.all(servers.map((server) => askServer(visit, server, call, client)));
    return answers.find(({ error }) => error) ?? answers[0] ?? NOT_OFFERED;
  },
} satisfies Record<string, Route>;

export const isOfferMethod = (method: string): method is keyof typeof ROUTES => Object.hasOwn(ROUTES, method);

/** A settle waits for it, and a reset cuts it off, as with a tool that only reads. */
export function serveOffer(visit: Visit, call: RpcCall, client?: ClientCall): Promise<RpcAnswer> {
  const { gateway, served, open } = visit;
  const route: Route = ROUTES[call.method as keyof typeof ROUTES];
  return gateway.envs.trackCall(served, open, () => route(visit, call, client)).finally(open.keep());
}
