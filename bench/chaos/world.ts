// The site, MCP server and agents under the faults. What they received is the evidence.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from 'random-js';
import { sendJson, serve, startMcpServer } from '../../test/support/upstreams.ts';

export interface Landing {
  trigger: string;
  step: string;
  /** The request that caused it; absent for a timer. */
  id?: string;
  at: number;
}

/** How many faults of each kind are in force. */
export interface Trouble {
  slow: number;
  cut: number;
}

const CARD = {
  name: 'mock',
  description: '',
  version: '1',
  skills: [],
  capabilities: {},
  defaultInputModes: ['text'],
  defaultOutputModes: ['text'],
};
const CUT_CHANCE = 0.2;
const SLOWEST_MS = 2500;

function add<T>(lists: Map<string, T[]>, key: string, item: T): void {
  const list = lists.get(key) ?? [];
  lists.set(key, list);
  list.push(item);
}

export type World = Awaited<ReturnType<typeof startWorld>>;

export async function startWorld(random: Random) {
  const trouble = { sites: { slow: 0, cut: 0 }, agents: { slow: 0, cut: 0 } };
  /** By env, in order of arrival. */
  const landings = new Map<string, Landing[]>();
  const requests = { answered: new Set<string>(), cut: new Set<string>() };
  /** The ids of the runs that agents were given, by the call in their task. */
  const tasks = new Map<string, string[]>();

  // One answer in ten outlasts a turn, so that there is always something in flight to cut off.
  const delay = ({ slow }: Trouble): Promise<void> =>
    sleep(random.integer(0, slow ? SLOWEST_MS : random.bool(0.1) ? 300 : 5));
  const land = ({ env = '', trigger = '', step = '', id }: Record<string, string>): void =>
    add(landings, env, { trigger, step, id, at: performance.now() });

  /** Cuts the connection before `work` or after it, if that fault is on. Gives whether it answered. */
  async function answer(state: Trouble, res: ServerResponse, work: () => unknown): Promise<boolean> {
    const cuts = state.cut > 0 && random.bool(CUT_CHANCE);
    const body = cuts && random.bool() ? undefined : work();
    await delay(state);
    if (cuts) res.destroy();
    else sendJson(res, body ?? {});
    return !cuts;
  }

  async function onSite(req: IncomingMessage, res: ServerResponse): Promise<unknown> {
    const { pathname, searchParams } = new URL(`http://site${req.url}`);
    const query = Object.fromEntries(searchParams);
    const { env = '', trigger, step, id = '' } = query;
    req.resume();
    if (pathname === '/act') return answer(trouble.sites, res, () => land(query));
    if (pathname === '/landed') {
      const isIt = (landing: Landing): boolean =>
        landing.id === id && landing.trigger === trigger && landing.step === step;
      return answer(trouble.sites, res, () => ({ landed: landings.get(env)?.some(isIt) ?? false }));
    }
    if (!id) return sendJson(res, {}, 404);
    return requests[(await answer(trouble.sites, res, () => {})) ? 'answered' : 'cut'].add(id);
  }

  const receive = (task: string, runId: string): string => {
    const call = /call-\d+/.exec(task)?.[0] ?? 'no call';
    add(tasks, call, runId);
    return call;
  };

  /** A plain HTTP agent at /http, and an A2A 0.3 agent at the root, whose task's id is its call. */
  async function onAgent(req: IncomingMessage, res: ServerResponse): Promise<unknown> {
    if (req.method === 'GET') return sendJson(res, { ...CARD, protocolVersion: '0.3.0', url: agent.url });
    const body = await json(req).catch(() => undefined);
    if (!body) return undefined;
    const { task, runId, id, method, params } = JSON.parse(JSON.stringify(body));
    if (req.url === '/http') return answer(trouble.agents, res, () => ({ did: receive(task, runId) }));
    return answer(trouble.agents, res, () => {
      const isNew = method === 'message/send';
      const call = isNew ? receive(params.message.parts[0].text, params.message.messageId) : params.id;
      const artifacts = [{ artifactId: 'answer', parts: [{ kind: 'text', text: JSON.stringify({ did: call }) }] }];
      const status = { state: isNew ? 'working' : 'completed' };
      return { jsonrpc: '2.0', id, result: { kind: 'task', id: call, contextId: call, status, artifacts } };
    });
  }

  const [site, agent, tools] = await Promise.all([
    serve(onSite),
    serve(onAgent),
    startMcpServer({
      ask: ({ id }: { id: string }) => delay(trouble.sites).then(() => void requests.answered.add(id)),
      act(args: Record<string, string>) {
        land(args);
        return delay(trouble.sites);
      },
    }),
  ]);
  // A paused gateway would otherwise find its connections closed, which is not the fault being tried.
  for (const { server } of [site, agent, tools]) server.keepAliveTimeout = 120_000;
  return { trouble, landings, requests, tasks, siteUrl: site.url, toolsUrl: tools.url, agentUrl: agent.url };
}
