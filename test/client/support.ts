import { createEnvActivities } from '../../activities/actions/index.ts';
import { createRunActivities } from '../../activities/agents/runs/index.ts';
import { agentsSchema } from '../../api/automations/agents.ts';
import { startTemporalWorker } from '../../cli/temporal-worker.ts';
import { Stagecue } from '../../client/index.ts';
import { startWebhooks } from '../../webhooks/index.ts';
import { atExit } from '../support/hooks.ts';
import { freshAddresses } from '../support/services.ts';
import { runGateway, TOKEN } from '../support/stack.ts';
import { serve, startSite } from '../support/upstreams.ts';

/** A window title, a cleared screen in one byte and in two, a carriage return and a reversed line. */
export const NOISY = '\x1b]0;title\x07\x1b[2J\x9b2J\rover‮';

let shared;
let made = 0;

/** A gateway with automations, a worker, and a client. The agents do as they are named. */
export function served() {
  shared ??= (async () => {
    const addresses = await freshAddresses();
    const gateway = await runGateway(addresses);
    const { url } = await serve((req, res) => {
      if (req.url !== '/hangs') res.writeHead(req.url === '/fails' ? 400 : 200).end(`done\n${NOISY}`);
    });
    const known = agentsSchema.parse(
      Object.fromEntries(['works', 'fails', 'hangs'].map((name) => [name, { http: `${url}/${name}` }])),
    );
    const parts = { ...gateway, agents: () => known };
    const webhooks = await startWebhooks({ ...parts, token: TOKEN, secretKey: 'key', publicUrl: () => gateway.url });
    gateway.mount(webhooks.middleware);
    const { activities, drain } = createEnvActivities(gateway);
    const worker = await startTemporalWorker(gateway, { ...activities, ...createRunActivities(parts) });
    atExit(() => Promise.all([webhooks.stop(), worker.stop(), drain()]));
    return { addresses, gateway, cue: new Stagecue({ url: gateway.url, token: TOKEN }) };
  })();
  return shared;
}

export const onOrders = (path = '/cancel') => ({
  id: 'cancel',
  when: { type: 'website', app: 'shop', method: 'GET', path: { regex: '^/orders' }, repeat: true },
  barrier: { at: 'provoking_call' },
  actions: [{ type: 'http', app: 'shop', method: 'POST', path }],
});

/** A new env with one site, whose /refuses answers 400. */
export async function shop(triggers: any[] = [onOrders()], more = {}) {
  const { cue } = await served();
  const site = await startSite({ 'POST /refuses': (_, res) => res.writeHead(400).end(NOISY) });
  const env = cue.env(`shop-${++made}`);
  const { sites } = await env.put({ websites: { shop: { url: site.url } }, triggers, ...more });
  const visit = async (path, at = sites.shop) => (await fetch(at + path)).text();
  return { cue, env, site, visit };
}

export const settingsFor = (agent, more = {}): any => ({
  name: `${agent}-${++made}`,
  prompt: 'Look into it.',
  agent,
  trigger: { type: 'webhook' },
  ...more,
});
