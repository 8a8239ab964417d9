import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { createEnvActivities } from '../../activities/actions/index.ts';
import { createLifecycleActivities } from '../../activities/lifecycle/index.ts';
import { startTemporalWorker } from '../../cli/temporal-worker.ts';
import { WorkflowLink } from '../../envs/workflow-link.ts';
import { startGateway } from '../../gateway/index.ts';
import { createWorld } from '../../upstreams/index.ts';
import { atExit } from './hooks.ts';
import { unusedPort } from './ports.ts';
import { connect, freshAddresses } from './services.ts';
import { eventually } from './wait.ts';

export const TOKEN = 'test-control-token';

function stoppedOnce(stop) {
  let stopping;
  const once = () => {
    stopping ??= stop();
    return stopping;
  };
  atExit(once);
  return once;
}

async function connectWithWorld(addresses) {
  const services = await connect(addresses);
  return { ...services, world: createWorld(services) };
}

/** By task queue: the oldest that runs is the one whose address executors are given. */
const running = new Map();

export async function runGateway(addresses, options = {}) {
  const services = await connectWithWorld(addresses);
  const gateway = await startGateway(services, {
    token: TOKEN,
    secretKey: 'test-secret-key',
    host: '127.0.0.1',
    port: await unusedPort(),
    ...options,
  });
  const gateways = running.get(services.taskQueue) ?? new Set();
  running.set(services.taskQueue, gateways.add(gateway));
  const stop = stoppedOnce(async () => {
    gateways.delete(gateway);
    await gateway.stop();
    await services.world.close();
    await services.close();
  });
  return { ...gateway, ...services, stop };
}

export async function runWorker(addresses) {
  const services = await connectWithWorld(addresses);
  const envs = () => [...running.get(services.taskQueue)][0].envs;
  const invite = (env, role) => envs().invite(env, role);
  const lifecycle = createLifecycleActivities({
    ...services,
    workflows: new WorkflowLink(services),
    addresses: { clockUrl: (env) => envs().admin.addresses.clockUrl(env) },
  } as any);
  const { activities, drain } = createEnvActivities({ ...services, invite });
  const worker = await startTemporalWorker(services, { ...activities, ...lifecycle });
  const stop = stoppedOnce(async () => {
    await Promise.all([worker.stop(), drain()]);
    await services.world.close();
    await services.close();
  });
  return { ...services, stop };
}

let shared;

/** One gateway and one worker serve most tests, each of which makes envs of its own. */
export function sharedStack() {
  shared ??= freshAddresses().then(async (addresses) => {
    const [gateway, worker] = await Promise.all([runGateway(addresses), runWorker(addresses)]);
    return { addresses, gateway, worker };
  });
  return shared;
}

/** Gives `{status, headers, body}`, with the body parsed if it is JSON. */
export async function send(url, { method, body, headers, ...init }: any = {}) {
  const isRaw = body === undefined || typeof body === 'string' || body instanceof FormData || Buffer.isBuffer(body);
  const response = await fetch(url, {
    method: method ?? (body === undefined ? 'GET' : 'POST'),
    headers: { ...(!isRaw && { 'content-type': 'application/json' }), ...headers },
    body: isRaw ? body : JSON.stringify(body),
    redirect: 'manual',
    ...init,
  });
  const text = await response.text();
  const isJson = /application\/json(;|$)/.test(response.headers.get('content-type') ?? '') && text;
  return { status: response.status, headers: response.headers, body: isJson ? JSON.parse(text) : text };
}

export const asOperator = (url, method, body?, headers = {}) =>
  send(url, { method, body, headers: { authorization: `Bearer ${TOKEN}`, ...headers } });

/** An env as its operator and its agent see it, through one gateway. */
export function envAt(gatewayUrl, id) {
  const url = `${gatewayUrl}/envs/${id}`;
  const control = (method, path, body?) => asOperator(url + path, method, body);
  const must = async (answer) => {
    const { status, body } = await answer;
    assert.ok(status < 300, `${status} ${JSON.stringify(body)}`);
    return body;
  };
  const env = {
    id,
    url,
    control,
    get: (path) => must(control('GET', path)),
    post: (path, body?) => must(control('POST', path, body)),
    put: (path, body) => must(control('PUT', path, body)),
    declare: (document) => must(asOperator(`${gatewayUrl}/api/envs/${id}`, 'PUT', document)),
    register: (...triggers) => env.post('/triggers/register', { triggers }),
    visit: (path, init?) => send(`${url}/website${path}`, init),
    call: (tool_name, args = {}, headers = {}) =>
      send(`${url}/step`, { body: { action: 'call_tool', tool_name, arguments: args }, headers }),
    async state() {
      // The route waits only 2 s for the workflow, which a busy machine can take.
      for (let tries = 1; ; tries++) {
        const state = await env.get('/triggers/state');
        if (state.caught_up || tries === 3) return state;
      }
    },
    settle: () => env.post('/settle'),
    trigger: async (triggerId) => (await env.state()).triggers.find((row) => row.id === triggerId),
    events: async (triggerId?) =>
      (await env.state()).events.filter((event) => !triggerId || event.trigger_id === triggerId),
    kinds: async (triggerId?) => (await env.events(triggerId)).map(({ kind }) => kind),
    trajectory: async () => (await env.get('/trajectory')).split('\n').filter(Boolean).map(JSON.parse),
    reaches: (triggerId, wanted) =>
      eventually(async () => {
        const row = await env.trigger(triggerId);
        assert.deepEqual({ ...row, ...wanted }, row);
        return row;
      }),
    async as(role) {
      const { key } = await must(asOperator(`${gatewayUrl}/api/envs/${id}/roles/${encodeURIComponent(role)}`, 'GET'));
      return { 'agentenv-role': role, 'agentenv-role-key': key };
    },
    async rollout(request = {}) {
      const created = await must(asOperator(`${gatewayUrl}/api/envs/${id}/rollouts`, 'POST', request));
      return { ...envAt(gatewayUrl, created.id), created };
    },
  };
  return env;
}

export async function newEnv(document = {}, gatewayUrl?) {
  const env = envAt(gatewayUrl ?? (await sharedStack()).gateway.url, `env-${randomUUID().slice(0, 8)}`);
  return { ...env, declared: await env.declare(document) };
}

/** The problems that an env settles with, each as its kind and its cause. */
export async function troubles(env) {
  const { valid, problems } = await env.settle();
  assert.equal(valid, problems.length === 0);
  return [...new Set(problems.map(({ kind, cause }) => `${kind} ${cause}`))].sort();
}
