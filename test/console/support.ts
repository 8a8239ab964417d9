import assert from 'node:assert/strict';
import { createEnvActivities } from '../../activities/actions/index.ts';
import { createRunActivities } from '../../activities/agents/runs/index.ts';
import { agentsSchema } from '../../api/automations/agents.ts';
import { startTemporalWorker } from '../../cli/temporal-worker.ts';
import { consoleApp } from '../../console/server.ts';
import { createWorld } from '../../upstreams/index.ts';
import { startWebhooks } from '../../webhooks/index.ts';
import { newPage } from '../support/browser.ts';
import { atExit } from '../support/hooks.ts';
import { connect, freshAddresses, sharedTemporal } from '../support/services.ts';
import { asOperator, newEnv, runGateway, TOKEN } from '../support/stack.ts';
import { serve, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

export const MARKUP = '<img src=x onerror="document.title=1"><b id="injected">hi</b>';

async function start() {
  const addresses = await freshAddresses();
  const gateway = await runGateway(addresses);
  const agentSite = await startSite({
    'POST /talker': (_, response) => response.end(`Looked into it. ${MARKUP}`),
    'POST /stuck': (_, response) => response,
  });
  const named = agentsSchema.parse({
    talker: { http: `${agentSite.url}/talker` },
    stuck: { http: `${agentSite.url}/stuck` },
  });
  const own = { agents: () => named, envs: gateway.envs as any };
  const publicUrl = () => gateway.url;
  const webhooks = await startWebhooks({ ...gateway, ...own, token: TOKEN, secretKey: 'key', publicUrl });
  gateway.mount(webhooks.middleware);

  const connected = await connect(addresses);
  const services = { ...connected, world: createWorld(connected) };
  const { activities, drain } = createEnvActivities(services);
  const worker = await startTemporalWorker(services, {
    ...activities,
    ...createRunActivities({ ...services, ...own }),
  });
  atExit(async () => {
    await Promise.all([webhooks.stop(), worker.stop(), drain()]);
    await services.world.close();
    await services.close();
  });

  const { uiUrl: temporalUi } = await sharedTemporal();
  const { callback, signInPath } = consoleApp({ api: gateway.control, token: TOKEN, temporalUi, namespace: 'default' });
  const { url } = await serve(callback);
  return {
    url,
    signInPath,
    gateway,
    temporalUi,
    agentSite,
    newEnv: (document?) => newEnv(document, gateway.url),
    api: async (method, path, body?) => (await asOperator(gateway.url + path, method, body)).body,
  };
}

let started;

/** A console with a gateway, automations and a worker of its own. */
export function consoleStack() {
  started ??= start();
  return started;
}

let signedIn;
const complaints = [];

/** The signed-in page that most tests share, at `fragment`. */
export async function open(fragment) {
  const { url, signInPath } = await consoleStack();
  signedIn ??= await newPage({ viewport: { width: 1280, height: 720 } }).then(async (page) => {
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('console', (line) => /Content Security|Trusted/.test(line.text()) && complaints.push(line.text()));
    await page.goto(url + signInPath);
    await page.getByRole('button', { name: 'Sign out' }).waitFor();
    return page;
  });
  await signedIn.goto(`${url}/#${fragment}`);
  return signedIn;
}

export async function leavePage() {
  await signedIn?.unrouteAll({ behavior: 'ignoreErrors' });
  await signedIn?.evaluate(() => location.assign('#/nowhere'));
  assert.deepEqual(complaints.splice(0), []);
}

export const button = (within, name) => within.getByRole('button', { name, exact: true });

export const tidy = (text) => text.replace(/\s+/g, ' ').trim();

export const shows = (locator, pattern) =>
  eventually(async () => assert.match(tidy((await locator.allInnerTexts()).join(' ')), pattern));

/** As when the user comes back to the tab, which spares waiting for the next poll. */
export const lookAgain = (page) => page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));
