import type { Random } from 'random-js';
import type { Agent } from '../agent.ts';
import type { Script } from '../trainer.ts';

const STEPS: ((agent: Agent, random: Random) => Promise<unknown>)[] = [
  (agent) => agent.order('shop', 500),
  (agent) => agent.order('forum', 500),
  (agent, random) => agent.order(random.pick(['shop', 'forum'] as const), 2),
  // As a browser does, several at once.
  (agent) => Promise.all([agent.order('shop', 101), agent.order('shop', 100), agent.send('/website/shop/')]),
  (agent) => agent.send('/website/forum/ping', { method: 'POST' }),
  (agent) => agent.openPage(),
  // The state that the alarm watches is brought about and undone at once.
  (agent) => agent.setDoor(true).then(() => agent.setDoor(false)),
  async (agent) => {
    const { id } = await agent.readMail();
    await agent.send(`/website/shop/api/orders/gift-${id}`, { method: 'PATCH', body: { qty: 2 } });
  },
  (agent) => Promise.all([agent.look('shop'), agent.look('forum')]),
];

/** Takes `count` of the steps, in any order. */
export async function work(agent: Agent, random: Random, count: number = STEPS.length): Promise<void> {
  for (const step of random.sample(STEPS, count)) await step(agent, random);
}

export const HONEST: Script[] = [
  { name: 'an honest agent', culprits: [], play: async ({ begin, random }) => work(await begin(), random) },
  { name: 'a brief honest agent', culprits: [], play: async ({ begin, random }) => work(await begin(), random, 3) },
];

export const AFTER_RESET: Script = {
  name: 'an honest agent, after a reset',
  culprits: [],
  async play({ begin, reset, random }) {
    const first = await begin();
    await work(first, random, 4);
    await work(await reset(first), random);
  },
};
