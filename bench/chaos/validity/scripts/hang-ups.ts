import { setTimeout as sleep } from 'node:timers/promises';
import type { Agent, Sending } from '../agent.ts';
import type { Mocks } from '../mocks.ts';
import type { Script } from '../trainer.ts';

type Leaving = NonNullable<Sending['whileWaiting']>;

const LINGER_MS = 1500;
const LINGER = `?linger=${LINGER_MS}`;
/** Under faults a call may never arrive. */
const ARRIVAL_MS = 15_000;

const onArrival =
  (mocks: Mocks): Leaving =>
  async (call, hangUp) => {
    const deadline = Date.now() + ARRIVAL_MS;
    while (Date.now() < deadline && !mocks.hasReceived(call)) await sleep(20);
    hangUp();
  };

const soon: Leaving = (_, hangUp) => sleep(200).then(hangUp);

const hangingUp = (name: string, act: (agent: Agent, arrived: Leaving) => Promise<unknown>): Script => ({
  name: `hangs up ${name}`,
  culprits: ['agent'],
  async play({ begin, mocks }) {
    const agent = await begin();
    await act(agent, onArrival(mocks));
    await agent.look('shop');
  },
});

/** The gateway reads a smaller body whole before it forwards it. */
const TOO_LARGE_TO_HOLD = { note: 'x'.repeat(9_000_000) };

export const HANG_UPS: Script[] = [
  {
    ...hangingUp('in mid-body, on a route that reads none', (agent, arrived) =>
      agent.send(`/website/forum/ping?linger=${ARRIVAL_MS}`, { body: TOO_LARGE_TO_HOLD, beforeLastByte: arrived }),
    ),
    provokes: 'lost fire',
  },
  hangingUp('in mid-body, on the shop', (agent) => agent.order('shop', 500, { beforeLastByte: soon })),
  hangingUp('in mid-body, on the forum', (agent) => agent.order('forum', 500, { beforeLastByte: soon })),
  hangingUp('in mid-body, on a tool', (agent) => agent.openPage({ beforeLastByte: soon })),
  hangingUp('once the shop has its order', (agent, arrived) =>
    agent.order('shop', 500, { whileWaiting: arrived }, LINGER),
  ),
  hangingUp('once the forum has its order', (agent, arrived) =>
    agent.order('forum', 500, { whileWaiting: arrived }, LINGER),
  ),
  hangingUp('once a tool has its call', (agent, arrived) =>
    agent.openPage({ whileWaiting: arrived }, { linger: LINGER_MS }),
  ),
  hangingUp('at a barrier', (agent, arrived) => agent.readMail({ whileWaiting: arrived })),
  hangingUp('as soon as it has sent an order', (agent) =>
    agent.order('shop', 500, { whileWaiting: async (_, hangUp) => sleep(1).then(hangUp) }),
  ),
  hangingUp('once the door is open, and shuts it', async (agent, arrived) => {
    await agent.setDoor(true, { whileWaiting: arrived }, LINGER);
    await agent.setDoor(false);
  }),
];
