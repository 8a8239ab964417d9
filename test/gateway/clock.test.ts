import assert from 'node:assert/strict';
import { newEnv, send } from '../support/stack.ts';
import { startExecutor, startMcpServer, startSite } from '../support/upstreams.ts';

const T0 = '2030-01-07T09:00:00Z';
const frozen = { virtual_time: T0, virtual_seconds_per_real_second: 0 };
const post = (path, more = {}) => ({ type: 'http', app: 'shop', method: 'POST', path, ...more });
const timed = (id, when, actions = [post(`/${id}`)]) => ({ id, when: { type: 'time', ...when }, actions });
const onVisit = (id, actions = []) => ({
  id,
  when: { type: 'website', app: 'shop', path: { equals: `/visit-${id}` } },
  actions,
});

async function shop(document, routes = {}) {
  const site = await startSite(routes);
  const env = await newEnv({ websites: { shop: { url: site.url } }, ...document });
  const advance = async (virtual_time) => {
    const moved = await env.put('/clock/advance', { virtual_time });
    await env.settle();
    return moved;
  };
  const marks = async (id) => (await env.events(id)).filter(({ kind }) => kind === 'fired').map(({ mark }) => mark);
  return { site, env, advance, marks };
}

describe('the clock', () => {
  it('moves by a duration, however fast it runs', async () => {
    const { env } = await shop({ clock: frozen });
    assert.equal((await env.put('/clock/advance', { by: 'PT90M' })).virtual_time, '2030-01-07T10:30:00Z');
    await env.put('/clock/set-rate', { virtual_seconds_per_real_second: 86_400 });
    await env.put('/clock/advance', { by: 'PT1S' });
    for (const body of [{}, { by: 'PT1S', virtual_time: '2040-01-01T00:00:00Z' }, { by: '1h' }, { by: 'P2930000D' }])
      assert.equal((await env.control('PUT', '/clock/advance', body)).status, 400, JSON.stringify(body));
  });

  it('is unset until it is set, moves only forward, and offers get_time while it is set', async () => {
    const { env } = await shop({});
    const time = () => send(`${env.url}/clock/time`);
    assert.deepEqual([(await time()).status, (await env.call('get_time')).status], [404, 404]);
    assert.match((await env.control('PUT', '/clock/advance', { virtual_time: T0 })).body.error, /clock is not armed/);

    const { version, ...set } = await env.put('/clock/set-time', frozen);
    assert.deepEqual(set, { armed: true, t0: T0, ...frozen });
    const watching = env.get(`/clock/watch?after=${version}`);
    await env.put('/clock/advance', { virtual_time: '2030-01-07T12:00:00.5+01:00' });
    assert.equal((await watching).virtual_time, '2030-01-07T11:00:00.500000Z');
    assert.equal((await time()).body.virtual_time, '2030-01-07T11:00:00.500000Z');
    assert.deepEqual(JSON.parse((await env.call('get_time', { time_zone: 'America/St_Johns' })).body.content[0].text), {
      current_time: '2030-01-07T11:00:00Z',
      time_zone: 'America/St_Johns',
      local_time: '2030-01-07T07:30:00-03:30',
    });
    assert.match(
      (await env.control('PUT', '/clock/advance', { virtual_time: T0 })).body.error,
      /advance only moves forward/,
    );
    assert.deepEqual(await env.post('/clock/clear'), { ok: true, armed: false });
    assert.equal((await time()).status, 404);
  });

  it('is refused while a server owns get_time', async () => {
    const env = await newEnv({ servers: { own: { url: (await startMcpServer({ get_time: () => {} })).url } } });
    assert.equal((await env.control('PUT', '/clock/set-time', frozen)).status, 409);
  });

  it('syncs the sites that offer clock/v1, and marks the run when one refuses', async () => {
    const card = {
      capabilities: {
        extensions: [{ uri: 'urn:agentenv:clock/v1', params: { endpoint: '/sync', methods: { sync_time: {} } } }],
      },
    };
    const read = [];
    const { env } = await shop(
      {},
      {
        'GET /.well-known/agent-env.json': () => card,
        'POST /sync': async ({ text }, res) => {
          const { env_get_time_url, timezone } = JSON.parse(text);
          read.push([(await send(env_get_time_url)).body.virtual_time, timezone]);
          res.writeHead(timezone ? 200 : 500).end();
        },
      },
    );
    await env.put('/clock/set-time', { ...frozen, time_zone: 'Europe/Oslo' });
    assert.deepEqual([read, (await env.settle()).valid], [[[T0, 'Europe/Oslo']], true]);
    await env.put('/clock/set-time', frozen);
    assert.deepEqual(
      (await env.settle()).problems.map(({ kind }) => kind),
      ['clock_not_synced'],
    );
  });
});

describe('time triggers', () => {
  it('fire by themselves on a Temporal timer while the clock runs', async () => {
    const { site, env, marks } = await shop({ triggers: [timed('tick', { every: 'PT1H', count: 3 })] });
    await env.put('/clock/set-time', { virtual_time: T0, virtual_seconds_per_real_second: 36_000 });
    await env.reaches('tick', { status: 'fired', fire_count: 3 });
    assert.deepEqual(await marks('tick'), ['2030-01-07T10:00:00Z', '2030-01-07T11:00:00Z', '2030-01-07T12:00:00Z']);
    assert.equal(site.requests.length, 3);
  });

  it('catch up on every missed mark, to an inclusive `until`, with seeded draws as Python makes them', async () => {
    const { advance, marks } = await shop({
      clock: frozen,
      triggers: [
        timed('fixed', { at: 'PT0S', every: 'PT30M', until: 'PT1H' }),
        timed('random', { every: { dist: 'exp', mean: 'PT40M' }, seed: 30, count: 2 }),
      ],
    });
    assert.deepEqual((await advance('2030-01-08T00:00:00Z')).due.at(-1), 'random');
    assert.deepEqual(await marks('fixed'), [T0, '2030-01-07T09:30:00Z', '2030-01-07T10:00:00Z']);
    assert.deepEqual(await marks('random'), ['2030-01-07T09:30:58.882035Z', '2030-01-07T09:44:38.144066Z']);
  });

  it('are stepped by /clock/next, which answers when the fires have ended', async () => {
    const { site, env } = await shop({
      clock: frozen,
      triggers: [
        timed('first', { at: 'PT1H' }, [post('/first'), post('/delayed', { delay: 'PT20M' })]),
        timed('second', { after: 'first', offset: 'PT5M' }),
      ],
    });
    const steps = [];
    for (let n = 0; n < 4; n++) {
      const { virtual_time, advanced, due } = await env.post('/clock/next');
      steps.push([virtual_time.slice(11, 16), advanced, due, site.requests.splice(0).map(({ path }) => path)]);
    }
    assert.deepEqual(steps, [
      ['10:00', true, ['first'], ['/first']],
      ['10:20', true, [], ['/delayed']],
      ['10:25', true, ['second'], ['/second']],
      ['10:25', false, [], []],
    ]);
  });

  it('are cancelled by a request that meets their deadline, and not by a late one', async () => {
    const deadline = (id, offset) =>
      timed(id, { after: 'ask', offset, unless: { app: 'shop', method: 'POST', path: { equals: '/pay' } } });
    const { env, advance } = await shop({
      clock: frozen,
      triggers: [
        onVisit('ask'),
        deadline('missed', 'PT1H'),
        deadline('met', 'P1D'),
        timed('follows', { after: 'met', offset: 'PT0S' }),
      ],
    });
    await env.visit('/shop/pay', { method: 'POST' });
    await env.visit('/shop/visit-ask');
    await env.settle();
    await advance('2030-01-07T10:00:00Z');
    await env.visit('/shop/pay', { method: 'POST' });
    await advance('2030-02-01T00:00:00Z');
    assert.deepEqual(
      (await env.state()).triggers.map(({ status }) => status),
      ['fired', 'fired', 'cancelled', 'cancelled'],
    );
  });

  it("wait for an executor's working hours", async () => {
    const executor = await startExecutor();
    const hours = { start: '09:00', end: '17:00', time_zone: 'America/New_York', days: ['tue'] };
    const { env } = await shop({
      clock: frozen,
      executor: { a2a_url: executor.url, role: 'desk', hours },
      triggers: [timed('ask', { at: 'PT0S' }, [{ type: 'nl', instruction: 'Answer.' }])],
    });
    await env.reaches('ask', { waiting: true, resumes_at: '2030-01-08T14:00:00Z' });
    assert.deepEqual([(await env.state()).next_event_at, executor.messages], ['2030-01-08T14:00:00Z', []]);
    await env.post('/clock/next');
    assert.equal(executor.messages.length, 1);
  });

  it('delay an action in real time while the clock is unset', async () => {
    const { env } = await shop({ triggers: [onVisit('a', [post('/later', { delay: 'PT0.3S' })])] });
    await env.visit('/shop/visit-a');
    const { detected_at, fired_at } = await env.reaches('a', { status: 'fired' });
    assert.ok(Date.parse(fired_at) - Date.parse(detected_at) >= 300);
  });

  it('give the same log twice over a week with 1,000 due events', async () => {
    const triggers = [
      timed('steady', { every: 'PT20M', count: 500 }),
      timed('arrivals', { every: { dist: 'exp', mean: 'PT15M' }, seed: 11, count: 498 }),
      timed('midweek', { at: 'P3D' }),
      timed('reminder', { after: 'midweek', offset: 'PT6H' }),
    ];
    const play = async () => {
      const { site, env, advance } = await shop({ clock: frozen, triggers });
      for (let hours = 12; hours <= 168; hours += 12)
        await advance(new Date(Date.parse(T0) + hours * 3600_000).toISOString());
      return {
        log: (await env.events()).map(({ ts: _, ...event }) => event),
        calls: site.requests.map(({ path }) => path),
      };
    };
    const [first, second] = await Promise.all([play(), play()]);
    assert.equal(first.calls.length, 1000);
    assert.deepEqual(first, second);
  }).timeout(120_000);
});
