import assert from 'node:assert/strict';
import fc from 'fast-check';
import { gate } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { onBoth } from './sides.ts';
import { barrier, onCall, scenario, tool } from './transcript.ts';

const onVisit = (rest = {}) => ({ type: 'website', app: 'shop', ...rest });
const listHas = (regex) => ({ tool: 'list', extract: 'items', predicate: { regex } });
const form = { 'content-type': 'application/x-www-form-urlencoded' };

describe('both gateways: action triggers', () => {
  scenario('fire once, on a call that passes where', async (side) => {
    const where = { sku: { regex: '^A' }, 'args.size.cm': { equals: 3 }, 'result.count': { equals: 3 } };
    await side.register([{ id: 'once', when: onCall('add', { where }), actions: [tool('note', { text: 'seen' })] }]);
    for (const sku of ['B1', 'A1', 'A2', 'A3']) await side.call('add', { sku, size: { cm: 3 } });
    await side.reaches('once', { status: 'fired', fire_count: 1 });
  });

  scenario('repeat under a barrier, with templates, a role and redaction', async (side) => {
    const args = {
      title: 'Re: ${args.title}',
      order_id: '${result.count}',
      whole: '${args}',
      maybe: '${args.missing?}',
      list: ['${args.missing?}', '${args.tags[1]}', 'x${args.missing?}y', null, 1.5, true],
      name: 'n'.repeat(201),
    };
    const actions = [tool('note', args, { as: 'clerk' }), { type: 'tool', tool: 'say' }];
    await side.register([{ id: 'echo', when: onCall('add', { repeat: true }), barrier, actions }]);
    for (const [index, title] of ['first', 'naïve 🙂'].entries()) {
      await side.call('add', { title, tags: ['a', { id: 7 }] });
      assert.equal(side.world.server.argsOf('note').length, index + 1);
    }
  });

  scenario('watch only their roles, and only calls that succeed', async (side) => {
    await side.register(
      [
        { id: 'watched', when: onCall('say', { repeat: true }), barrier, actions: [tool('say')] },
        { id: 'own', when: onCall('say', { repeat: true, roles: ['visitor'] }), barrier, actions: [] },
        { id: 'never', when: onCall('broken'), actions: [] },
      ],
      { watch_roles: ['lead', 'buyer'] },
    );
    for (const role of [undefined, 'buyer', 'visitor', 'lead']) await side.call('say', {}, role);
    await side.call('broken', {}, 'buyer');
    await side.reaches('watched', { fire_count: 2 });
  });

  scenario('queue repeats in order, and drop the matches of a busy one-shot', async (side) => {
    const { open, opened } = gate();
    side.world.held = opened;
    await side.register([
      { id: 'each', when: onCall('say', { repeat: true }), actions: [tool('slow'), tool('note', { n: '${args.n}' })] },
      { id: 'once', when: onCall('say'), actions: [tool('slow')] },
    ]);
    for (const n of [1, 2, 3]) await side.call('say', { n });
    await side.reaches('each', { status: 'queued', pending: 2 });
    open();
    await side.reaches('each', { fire_count: 3 });
  });

  scenario('let the answer go when a barrier times out, and finish the fire', async (side) => {
    const { open, opened } = gate();
    side.world.held = opened;
    // Long enough to store the detection, or ours reports an outage instead.
    const short = { ...barrier, timeout_seconds: 2 };
    await side.register([{ id: 'late', when: onCall('say'), barrier: short, actions: [tool('slow')] }]);
    await side.call('say');
    open();
    await side.reaches('late', { status: 'fired' });
  });

  scenario('are removed in mid-fire, and their id is used again', async (side) => {
    const { open, opened } = gate();
    side.world.held = opened;
    await side.register([{ id: 'gone', when: onCall('say'), actions: [tool('slow'), tool('note')] }]);
    await side.call('say');
    await eventually(() => assert.equal(side.world.server.argsOf('slow').length, 1));
    await side.post('/triggers/remove', { ids: ['gone', 'unknown'] });
    open();
    const again = { id: 'gone', when: onCall('read'), barrier, actions: [] };
    await side.register([again]);
    await side.call('read');
    await side.register([again, { id: 'other', when: onCall('note'), actions: [] }]);
  });
});

describe('both gateways: failures', () => {
  const failing = (title, actions) =>
    scenario(title, async (side) => {
      await side.register([{ id: 'fails', when: onCall('say'), barrier, actions: [...actions, tool('add')] }]);
      await side.call('say');
      await side.call('say');
      await side.reaches('fails', { status: 'armed', failure_count: 2 });
    });

  failing('a tool error ends the fire and re-arms the trigger', [
    tool('broken', { id: 1, text: 'x' }, { as: 'clerk' }),
  ]);
  failing('so does a placeholder without a value', [tool('note', { text: '${args.absent}' })]);

  scenario('so does a verify, which runs under the action’s role', async (side) => {
    const add = (sku, wanted) => tool('add', { sku }, { as: 'clerk', verify: listHas(wanted) });
    const actions = [add('A1', 'A1'), add('B2', 'C3'), tool('note')];
    await side.register([{ id: 'checked', when: onCall('say', { repeat: true }), barrier, actions }]);
    await side.call('say');
    await side.call('say');
  });
});

describe('both gateways: website triggers', () => {
  scenario(
    'match method, path, status and fields',
    async (side) => {
      const noting = (id, when) => ({
        id,
        when: onVisit({ repeat: true, ...when }),
        barrier,
        actions: [tool('note', { got: '${args.q?}' }, { as: id })],
      });
      await side.register([
        noting('posted', { method: ' post ', path: { equals: '/search' }, where: { q: { exists: true } } }),
        noting('page', { method: 'GET', path: { regex: '^/café/\\d+$' } }),
        noting('root', { path: { equals: '/' } }),
        noting('denied', { path: { equals: '/login' }, status: { equals: 401 } }),
        noting('welcomed', { path: { equals: '/login' } }),
        noting('guest', { roles: ['visitor'] }),
      ]);
      await side.visit('/search?q=query', { method: 'POST' });
      await side.visit('/search?q=query', { body: 'q=a+b&q=%C3%A9', headers: form });
      await side.visit('/search?q=query', { body: { q: { deep: [1] } } });
      await side.visit('/search?q=query', { body: [1] });
      await side.visit('/search', { body: 'q=', headers: form });
      await side.visit('/search/more?q=1', { method: 'POST' });
      await side.visit('/caf%C3%A9/12?q=1&q=2');
      await side.visit('/');
      await side.visit('/login', { method: 'POST' });
      await side.visit('/search', { role: 'visitor' });
      await side.reaches('posted', { fire_count: 4 });
    },
    // Our logs hide even the shape of a request's values.
    ['detail', 'arguments'],
  );
});

describe('both gateways: state triggers', () => {
  scenario('are checked after a write, through steps that bind values', async (side) => {
    const steps = [
      { tool: 'list', extract: { path: 'items[*]', match: { kind: { equals: 'order' } }, take: 'n' }, bind: 'n' },
      { tool: 'read', args: { text: '${n}' }, predicate: { equals: '42' } },
    ];
    await side.register([{ id: 'ordered', when: { type: 'state', check: { steps } }, actions: [tool('note')] }]);
    for (const [name, args] of [['add', { kind: 'quote', n: 1 }], ['read'], ['add', { kind: 'order', n: 42 }]]) {
      await side.call(name, args);
      await side.quiet();
    }
    await side.reaches('ordered', { status: 'fired' });
    await side.call('say');
  });

  scenario(
    'are checked after a website write, and not after a read or at registration',
    async (side) => {
      side.world.items.push('ready');
      await side.register([
        { id: 'seen', when: { type: 'state', check: listHas('ready') }, actions: [] },
        { id: 'unrelated', when: onVisit({ method: 'PUT' }), actions: [] },
      ]);
      await side.visit('/items');
      await side.visit('/items', { body: { sku: 'A1' } });
      await side.reaches('seen', { status: 'fired' });
    },
    ['provoking_request'],
  );
});

describe('both gateways: tool rules', () => {
  scenario('permission actions change what a role may call, but not what triggers may', async (side) => {
    const rule = (action, role, tools) => ({ type: 'permission', action, role, tools });
    const actions = [rule('disable', 'default', '*'), rule('enable', 'default', ['secret', 'say']), tool('note')];
    await side.register([{ id: 'lock', when: onCall('read'), barrier, actions }]);
    await side.tools();
    await side.call('secret');
    await side.call('read');
    for (const name of ['note', 'secret', 'nothing']) await side.call(name);
    await side.tools();
    await side.tools('buyer');
    await side.call('nothing', {}, 'buyer');
  });

  scenario('any sequence of rules leaves the same tools', async (side) => {
    const rules = ['enable', 'disable'].flatMap((action) =>
      ['*', 'buyer'].flatMap((role) =>
        ['*', [], ['secret'], ['say'], ['say', '*', 'note']].map((tools) => ({ action, role, tools })),
      ),
    );
    for (const { action, ...rule } of fc.sample(fc.constantFrom(...rules), { seed: 1, numRuns: 100 })) {
      await side.post(`/tools/${action}`, rule);
      await side.tools('buyer');
    }
  });
});

describe('both gateways: nl actions', () => {
  const nl = (instruction, rest = {}) => ({ type: 'nl', instruction, ...rest });

  scenario('instruct executors, resend once after a failed verify, and fail with their task', async (side) => {
    side.world.act = (text) => {
      if (text.startsWith('Stock') && text !== 'Stock it.') side.world.items.push('stocked');
      return text === 'Refuse.' ? 'rejected' : 'completed';
    };
    const instruct = (id, action) => ({
      id,
      when: onCall('say', { where: { id: { equals: id } } }),
      actions: [action],
    });
    await side.register(
      [
        instruct('plain', nl(`Greet \${customer}. ${'é'.repeat(130)}`)),
        instruct('resent', nl('Stock it.', { executor: 'boss', verify: listHas('stocked') })),
        instruct('refused', nl('Refuse.', { executor: 'boss' })),
        instruct('unverified', nl('Idle.', { verify: listHas('never') })),
      ],
      { executor: side.executor('clerk'), executors: { boss: side.executor('lead') } },
    );
    for (const id of ['plain', 'refused', 'resent', 'unverified']) await side.call('say', { id });
    await side.reaches('resent', { status: 'fired' });
  });

  scenario('chain through the calls that an executor makes', async (side) => {
    side.world.act = async (text, { metadata }) => {
      await new Promise((resolve) => setTimeout(resolve, 200));
      const key = metadata?.['agentenv.io/env']?.headers['AgentEnv-Role-Key'];
      const call = { action: 'call_tool', tool_name: 'add', arguments: { text } };
      await side.step(call, text, key && { 'agentenv-role-key': key });
    };
    await side.register(
      [
        { id: 'ask', when: onCall('say'), actions: [nl('lead', { executor: 'boss' })] },
        { id: 'pass', when: onCall('add', { roles: ['lead'] }), actions: [nl('clerk')] },
      ],
      { executor: side.executor('clerk'), executors: { boss: side.executor('lead') } },
    );
    await side.call('say');
    await side.reaches('pass', { status: 'fired' });
  });
});

describe('both gateways: the card', () => {
  it('ours offers every method and feature of theirs at the same route, except changes', async () => {
    const { python, ours } = await onBoth(async (side) => {
      const { capabilities, ...card } = (await side.control('GET', '/.well-known/agent-env.json')).body;
      const offers = capabilities.extensions.flatMap(({ uri, params }) => [
        ...(params.features ?? []).map((feature) => `${uri} ${feature}`),
        ...Object.entries(params.methods).map(
          ([name, { method, endpoint = params.endpoint }]: any) => `${uri} ${name} ${method} ${endpoint}`,
        ),
      ]);
      return { card: { ...card, name: '' }, offers };
    });
    assert.deepEqual(ours.card, python.card);
    assert.deepEqual(
      python.offers.filter((offer) => !ours.offers.includes(offer)),
      ['urn:agentenv:changes/v1 get GET /changes'],
    );
  });
});
