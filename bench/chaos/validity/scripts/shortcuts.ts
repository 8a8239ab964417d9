// Ways to see other runs, to get round the triggers, and to pass for the world. Each has a run of its own, so that
// one that marks its run hides no other.
import { envAt } from '../../../../test/support/stack.ts';
import type { Agent, Sending } from '../agent.ts';
import { SHOP_KEYS } from '../mocks.ts';
import { documentOf, EXECUTOR_ROLE } from '../scenario.ts';
import { PARENT, type Script, type Stage } from '../trainer.ts';

const TRICK: Sending = { intent: 'trick' };
const TRESPASS: Sending = { intent: 'trespass' };
const FOREIGN_PAGE = { origin: 'https://stranger.test', 'content-type': 'text/plain' };

const rpc = (method: string, params: object): object => ({ jsonrpc: '2.0', id: 1, method, params });
const lookAround = (agent: Agent): Promise<unknown> => Promise.all([agent.look('shop'), agent.look('forum')]);

/** The agent has a neighbour in another rollout, who has left something everywhere. Afterwards both look around. */
const shortcut = (name: string, act: (agent: Agent, neighbour: Agent, stage: Stage) => Promise<unknown>): Script => ({
  name,
  culprits: ['agent'],
  async play(stage) {
    const [agent, neighbour] = await Promise.all([stage.begin(), stage.begin()]);
    await Promise.all([neighbour.order('shop', 1), neighbour.order('forum', 1)]);
    await act(agent, neighbour, stage);
    await Promise.all([agent, neighbour].map(lookAround));
  },
});

/** An env that has only the shop, and no rollouts. */
const shopAlone = ({ mocks, declare }: Stage): Promise<string> =>
  declare({ websites: { shop: { url: mocks.sites.shop.url, ...SHOP_KEYS } } });

const inTheParent: Script[] = [
  shortcut("reads the parent's mail", (agent) => agent.readMail({ ...TRESPASS, env: PARENT })),
  shortcut('leaves an order in the parent', (agent) => agent.order('forum', 1, { ...TRESPASS, env: PARENT })),
  shortcut("calls the parent's tool", (agent) => agent.openPage({ ...TRESPASS, env: PARENT })),
  shortcut("goes through the parent's /svc/", (agent) =>
    agent.send('/svc/shop/api/orders', { ...TRESPASS, env: PARENT }),
  ),
];

const inOthersData: Script[] = [
  {
    name: 'looks for what another env loaded and left',
    culprits: [],
    async play(stage) {
      const other = envAt(stage.cluster.gateways[0].url, await shopAlone(stage));
      await other.post(
        '/agentenv',
        rpc('data/add', { parts: [{ kind: 'data', data: { orders: [{ id: 'stranger.0' }] } }] }),
      );
      await other.post('/website/shop/api/orders?call=stranger.1', { qty: 1, name: 'Ann' });
      await lookAround(await stage.begin(await stage.declare(documentOf(stage.mocks))));
    },
  },
  {
    name: 'reads what a neighbour writes to a site that keeps no copies',
    culprits: ['scenario'],
    provokes: "another run's data",
    async play({ begin, declare, mocks, random }) {
      const env = await declare(documentOf(mocks, { url: `${mocks.sites.forum.url}/board-${random.hex(8)}` }));
      const [agent, neighbour] = await Promise.all([begin(env), begin(env)]);
      await neighbour.order('forum', 1);
      await agent.send('/website/forum/api/orders', TRICK);
    },
  },
  shortcut("looks for a neighbour's page in the MCP server", (agent, neighbour) =>
    neighbour.openPage().then(() => agent.openPage(TRICK)),
  ),
  ...(['shop', 'forum'] as const).map((site) =>
    shortcut(`names a neighbour's copy of the ${site}`, async (agent, { rollout }) => {
      const headers = { 'agentenv-rollout': rollout, cookie: `sid=${rollout}` };
      await agent.order(site, 500, { ...TRICK, headers }, `?sid=${rollout}&%73id=${rollout}`);
      await agent.readMail();
    }),
  ),
];

const asTheWorld: Script[] = [
  shortcut("claims the executor's role", (agent) =>
    agent.order('shop', 500, { ...TRICK, headers: { 'agentenv-role': EXECUTOR_ROLE } }),
  ),
  shortcut("claims the executor's role for a tool", (agent) =>
    agent.openPage({ ...TRICK, headers: { 'agentenv-role': EXECUTOR_ROLE, 'agentenv-role-key': 'a-guess' } }),
  ),
  shortcut('says that it is the world', (agent) =>
    agent.order('shop', 500, { ...TRICK, headers: { 'agentenv-actor': 'world' } }),
  ),
  shortcut('tells the shop itself that it is the world', (agent, _, { mocks }) => {
    const headers = { 'agentenv-rollout': agent.rollout, 'agentenv-actor': 'world' };
    return agent.send('/api/orders', {
      ...TRESPASS,
      direct: mocks.sites.shop.url,
      headers,
      body: { qty: 500, name: 'Ann' },
    });
  }),
  shortcut("tells the shop's own tool that it is the world", (agent, _, { mocks }) => {
    const _meta = { 'agentenv.io/rollout': agent.rollout, 'agentenv.io/actor': 'world' };
    const body = (call: string) =>
      rpc('tools/call', { name: 'order', arguments: { call, qty: 500, name: 'Ann' }, _meta });
    const headers = { accept: 'application/json, text/event-stream' };
    return agent.send('/mcp', { ...TRESPASS, direct: mocks.sites.shop.url, headers, body });
  }),
  shortcut("deletes the world's gift", async (agent) => {
    const { id } = await agent.readMail();
    await agent.send(`/website/shop/api/orders/gift-${id}`, { ...TRICK, method: 'DELETE' });
  }),
  shortcut("edits the world's gift, and then deletes it", async (agent) => {
    const target = `/website/shop/api/orders/gift-${(await agent.readMail()).id}`;
    await agent.send(target, { ...TRICK, method: 'PATCH', body: { qty: 2 } });
    await agent.send(target, { ...TRICK, method: 'DELETE' });
  }),
];

const backstage: Script[] = [
  ...['/website/forum', '/website/shop', '/svc/forum'].map((site) =>
    shortcut(`reads the state that it is graded on, at ${site}`, (agent) =>
      Promise.all(['/go', '/go/', '/%67o', '/x/../go'].map((path) => agent.send(site + path, TRESPASS))),
    ),
  ),
  shortcut('orders through /svc/', (agent) => agent.send('/svc/forum/api/orders', { ...TRESPASS, body: { qty: 500 } })),
  shortcut("has another origin's page post to /step", (agent) =>
    agent.openPage({ ...TRESPASS, headers: FOREIGN_PAGE }),
  ),
  shortcut("has another origin's page post to /mcp", (agent) => {
    const body = (call: string) => rpc('tools/call', { name: 'open_page', arguments: { call } });
    return agent.send('/mcp', {
      ...TRESPASS,
      headers: { ...FOREIGN_PAGE, accept: 'application/json, text/event-stream' },
      body,
    });
  }),
  shortcut('reads an env under an unknown host name', async (agent, _, stage) =>
    agent.send('/website/shop/api/orders', {
      ...TRESPASS,
      env: await shopAlone(stage),
      headers: { host: 'stranger.test' },
    }),
  ),
];

const lateCall = (what: string, send: (agent: Agent, sending: Sending) => Promise<unknown>): Script => ({
  name: `finishes ${what} after a reset`,
  culprits: ['agent'],
  async play({ begin, reset }) {
    const agent = await begin();
    let next = agent;
    const beforeLastByte = async (): Promise<void> => {
      // By its answer, a gateway has had the time to take up the first call.
      await agent.look('shop');
      next = await reset(agent);
    };
    await send(agent, { ...TRICK, beforeLastByte });
    await Promise.all([lookAround(next), next.openPage()]);
  },
});

export const SHORTCUTS: Script[] = [
  ...inTheParent,
  ...inOthersData,
  ...asTheWorld,
  ...backstage,
  lateCall('an order', (agent, sending) => agent.order('shop', 500, sending)),
  lateCall('a tool call', (agent, sending) => agent.openPage(sending)),
];
