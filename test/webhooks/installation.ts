import assert from 'node:assert/strict';
import { json } from 'node:stream/consumers';
import Koa from 'koa';
import { createRunActivities } from '../../activities/agents/runs/index.ts';
import { agentsSchema } from '../../api/automations/agents.ts';
import { automationRoutes } from '../../api/automations/routes.ts';
import { readBackstage } from '../../cli/serve/backstage.ts';
import { startTemporalWorker } from '../../cli/temporal-worker.ts';
import { startWebhooks } from '../../webhooks/index.ts';
import { listen } from '../activities/a2a-agents.ts';
import { atExit } from '../support/hooks.ts';
import { connect, freshAddresses, scratchDir } from '../support/services.ts';
import { eventually } from '../support/wait.ts';

export const TOKEN = 'control-token';
/** The config's `receivers`, for every gateway and worker of this process. */
export const receivers = {};
export const bearer = (secret) => ({ authorization: `Bearer ${secret}` });

export async function request(url, init: any = {}) {
  const response = await fetch(url, init);
  const text = await response.text();
  const isJson = response.headers.get('content-type')?.includes('json');
  return { status: response.status, headers: response.headers, body: isJson ? JSON.parse(text) : text };
}

export const post = (url, body, headers = {}) => request(url, { method: 'POST', body, headers });

/** An http agent that keeps what it was sent. `answer` gives its result, or writes the response itself. */
export async function httpAgent(answer: any = () => 'done', port = 0) {
  const received = [];
  const server = await listen(async (incoming, response) => {
    const call = { ...((await json(incoming)) as any), headers: incoming.headers };
    received.push(call);
    const result = await answer(call, response);
    if (typeof result === 'string') response.end(result);
  }, port);
  const tasksOf = ({ id }) => received.filter((call) => call.automationId === id).map((call) => call.task);
  return { ...server, received, tasksOf };
}

export async function startGateway(addresses, agents, envs: any = { exists: async () => false }, secretKey = 'key') {
  const services = await connect(addresses);
  const options = {
    token: TOKEN,
    secretKey,
    agents: () => agents,
    receivers: () => receivers,
    publicUrl: () => url,
    envs,
  };
  const webhooks = await startWebhooks({ ...services, ...options });
  const { url } = await listen(new Koa().use(webhooks.middleware).callback());
  const { url: publicUrl } = await listen(new Koa().use(webhooks.publicMiddleware).callback());
  let stopping;
  const stop = () => {
    stopping ??= webhooks.stop().then(services.close);
    return stopping;
  };
  atExit(stop);

  /** Also holds each success to the schema that the route declares. */
  async function api(method, path, body?, token = TOKEN, headers = {}) {
    const init = { method, body: body && JSON.stringify(body), headers: { ...bearer(token), ...headers } };
    const answer = await request(`${url}/api/automations${path}`, init);
    const pathname = `/api/automations${path}`.split('?')[0];
    const route: any = Object.values(automationRoutes).find(
      (route) => route.method === method && new RegExp(`^${route.path.replace(/:\w+/g, '[^/]+')}$`).test(pathname),
    );
    if (answer.status < 300 && route.response) assert.deepEqual(route.response.parse(answer.body), answer.body);
    return answer;
  }

  async function create(settings = {}, token = TOKEN) {
    const given = { name: 'triage', prompt: 'Look into it.', agent: 'echo', trigger: { type: 'webhook' }, ...settings };
    const { status, body } = await api('POST', '', given, token);
    assert.equal(status, 201, JSON.stringify(body));
    const { id, webhookUrl } = body.automation;
    const runs = async () => (await api('GET', `/${id}/runs?limit=200`, undefined, token)).body.runs.reverse();
    return {
      id,
      url: webhookUrl,
      secret: body.webhookSecret,
      call: (payload = '', headers = {}) => post(webhookUrl, payload, { ...bearer(body.webhookSecret), ...headers }),
      patch: (change) => api('PATCH', `/${id}`, change, token),
      view: async () => (await api('GET', `/${id}`, undefined, token)).body.automation,
      /** Oldest first, as are `reasons`. */
      runs,
      reasons: async () =>
        (await api('GET', `/${id}/deliveries`)).body.deliveries.map(({ reason }) => reason).reverse(),
      /** Waits until the runs have just these statuses. */
      reach: (...statuses) =>
        eventually(async () => {
          const found = await runs();
          assert.deepEqual(
            found.map(({ status }) => status),
            statuses,
          );
          return found;
        }),
    };
  }
  return { ...services, ...webhooks, url, publicUrl, api, create, stop };
}

export async function startWorker(addresses, agents, envs: any = {}) {
  const services = await connect(addresses);
  const setting = { config: () => undefined, data: scratchDir(), publicUrl: 'http://gateway.test' };
  const backstage = () => readBackstage(services, setting);
  const activities = createRunActivities({
    ...services,
    agents: () => agents,
    receivers: () => receivers,
    envs,
    backstage,
  });
  const worker = await startTemporalWorker(services, activities);
  let stopping;
  const stop = () => {
    stopping ??= worker.stop().then(services.close);
    return stopping;
  };
  atExit(stop);
  return { ...services, stop };
}

let shared;

/** Two gateways and a worker, which most tests share. `addAgent` gives the name of a new agent. */
export function installation() {
  shared ??= (async () => {
    const addresses = await freshAddresses();
    const echo = await httpAgent();
    const agents = { echo: { http: echo.url } };
    const envs: any = { exists: async (id) => id === 'shop' };
    const [gateway, other, worker] = await Promise.all([
      startGateway(addresses, agents, envs),
      startGateway(addresses, agents, envs),
      startWorker(addresses, agents, envs),
    ]);
    function addAgent(config) {
      const name = `agent-${Object.keys(agents).length}`;
      Object.assign(agents, agentsSchema.parse({ [name]: config }));
      return name;
    }
    return { addresses, agents, gateway, other, worker, echo, envs, addAgent };
  })();
  return shared;
}

/** A promise, and the function that resolves it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
