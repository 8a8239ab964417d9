// Faults that are aimed at one moment of an honest agent's run.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../../../test/support/wait.ts';
import type { Agent } from '../agent.ts';
import type { SiteName } from '../mocks.ts';
import type { WrongKind } from '../scenario.ts';
import type { Doom } from '../sites/deeds.ts';
import type { Script, Stage } from '../trainer.ts';

/** Longer than a gateway still lists an env after its last call, which would mark the env for another reason. */
const THINKING_MS = 3000;
const DEATH_MS = 120_000;

const mishap = (
  name: string,
  provokes: WrongKind | undefined,
  act: (agent: Agent, stage: Stage) => Promise<unknown>,
): Script => ({
  name,
  culprits: ['infrastructure'],
  provokes,
  async play(stage) {
    const agent = await stage.begin();
    await agent.order('shop', 1);
    await act(agent, stage);
    await agent.look('shop');
  },
});

/** The site is up again before the run is settled, so the report cannot rest on finding it down. */
const death = (
  site: SiteName,
  doom: Doom,
  provokes: WrongKind | undefined,
  act: (agent: Agent) => Promise<unknown>,
): Script =>
  mishap(`the ${site} dies at its next ${doom.what}, ${doom.when}`, provokes, async (agent, { mocks }) => {
    const member = mocks.sites[site];
    mocks.doom(site, doom);
    const died = eventually(() => assert.equal(member.running.child.signalCode, 'SIGKILL'), DEATH_MS);
    await Promise.all([act(agent), died.then(() => member.start())]);
  });

export const MISHAPS: Script[] = [
  death('shop', { what: 'order', when: 'before answering' }, 'lost fire', (agent) => agent.order('shop', 500)),
  death('forum', { what: 'order', when: 'before answering' }, 'lost fire', (agent) => agent.order('forum', 500)),
  death('forum', { what: 'order', when: 'before storing' }, 'no answer from the site', (agent) =>
    agent.order('forum', 1),
  ),
  death('forum', { what: 'look', when: 'in mid-answer' }, 'no answer from the site', (agent) => agent.look('forum')),
  death('shop', { what: 'door', when: 'before answering' }, 'no answer from the site', (agent) => agent.setDoor(true)),
  death('forum', { what: 'receipt', when: 'before storing' }, 'lost fire', (agent) => agent.order('shop', 500)),
  // These actions have landed, so all is well unless they are sent again.
  death('forum', { what: 'receipt', when: 'before answering' }, undefined, (agent) => agent.order('shop', 500)),
  death('shop', { what: 'gift', when: 'before answering' }, undefined, (agent) => agent.readMail()),
  mishap('the shop is killed and comes back between two calls', undefined, async (_, { mocks }) => {
    await mocks.sites.shop.running.stop('SIGKILL');
    await mocks.sites.shop.start();
  }),
  mishap('the forum is down for a call that nothing watches', 'no answer from the site', async (agent, { mocks }) => {
    await mocks.sites.forum.running.stop('SIGKILL');
    await agent.look('forum');
    await mocks.sites.forum.start();
  }),
  mishap('every gateway is killed while the agent thinks', 'no gateway', async (agent, { cluster }) => {
    await sleep(THINKING_MS);
    await Promise.all(cluster.gateways.map(({ running }) => running.stop('SIGKILL')));
    await agent.order('shop', 500);
    await Promise.all(cluster.gateways.map((gateway) => gateway.start()));
    await cluster.healthy();
  }),
];
