import assert from 'node:assert/strict';
import { asOperator, newEnv, send, sharedStack } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const onVisit = (id, more = {}) => ({ id, when: { type: 'website', app: 'shop', ...more }, actions: [] });

describe('envs', () => {
  let gateway;
  let websites;

  before(async () => {
    ({ gateway } = await sharedStack());
    websites = { shop: { url: (await startSite()).url } };
  });

  it('follow their document: edited triggers are armed again, deleted ones go, and the rest keep their state', async () => {
    const unnamed = onVisit(undefined);
    const env = await newEnv({ websites, triggers: [onVisit('same'), onVisit('edited'), onVisit('deleted'), unnamed] });
    await env.register(onVisit('by-api'));
    await env.visit('/shop/');
    const unnamedId = (await env.settle()).triggers[3].id;
    await env.declare({
      websites,
      triggers: [onVisit('same'), onVisit('edited', { method: 'GET' }), unnamed, onVisit('new')],
    });
    assert.deepEqual(Object.fromEntries((await env.state()).triggers.map(({ id, status }) => [id, status])), {
      same: 'fired',
      [unnamedId]: 'fired',
      'by-api': 'fired',
      edited: 'armed',
      new: 'armed',
    });
  });

  it('change nothing for a bad document or registration', async () => {
    const env = await newEnv({ websites, triggers: [onVisit('kept')] });
    const refusals = [
      [asOperator(`${gateway.url}/api/envs/${env.id}`, 'PUT', { triggers: [onVisit('a')] }), /unknown website 'shop'/],
      [
        asOperator(`${gateway.url}/api/envs/${env.id}`, 'PUT', {
          websites: { shop: { url: 'http://a', command: ['x'] } },
        }),
        /only valid in the config file/,
      ],
      [asOperator(`${gateway.url}/api/envs/Not--Valid`, 'PUT', {}), /lower-case letters/],
      [
        env.control('POST', '/triggers/register', { triggers: [onVisit('good'), onVisit('bad', { were: {} })] }),
        /when\.were.*did you mean 'where'/,
      ],
      [
        env.control('POST', '/triggers/register', { triggers: [onVisit('good'), onVisit('kept', { repeat: false })] }),
        /different spec/,
      ],
      [env.control('POST', '/triggers/register', '{"triggers": ['), /Invalid JSON body/],
      [env.control('GET', '/triggers/state?since=-1'), /since must be a whole number/],
    ];
    for (const [answer, cause] of refusals) {
      const { status, body } = await answer;
      assert.deepEqual([status, body.ok], [400, false]);
      assert.match(body.error, cause);
    }
    assert.deepEqual(await env.register(onVisit('kept')), { ok: true, added: ['kept'], all: ['kept'] });
    assert.deepEqual(await env.kinds(), ['added']);
  });

  it('take JSON as curl sends it, with a byte-order mark too, and refuse a huge body', async () => {
    const env = await newEnv({ websites });
    const register = (body, headers = {}) => asOperator(`${env.url}/triggers/register`, 'POST', body, headers);
    const body = `\ufeff${JSON.stringify({ triggers: [onVisit('a')] })}\r\n`;
    assert.equal((await register(body, { 'content-type': 'application/x-www-form-urlencoded' })).status, 200);
    assert.equal((await register(Buffer.from(body))).status, 200);
    const huge = await register(Buffer.alloc(33 * 1024 * 1024, ' ')).catch((error) => error.cause);
    assert.ok(huge.status === 413 || ['EPIPE', 'ECONNRESET'].includes(huge.code), String(huge));
  });

  it('page the firing log, and start it again on clear', async () => {
    const env = await newEnv({ websites, triggers: Array.from({ length: 30 }, (_, n) => onVisit(`t${n}`)) });
    const seqs = async (query) => (await env.get(`/triggers/state?${query}`)).events.map(({ seq }) => seq);
    assert.deepEqual(await seqs('since=27'), [28, 29, 30]);
    assert.deepEqual(await seqs('since=3&limit=2'), [4, 5]);
    assert.deepEqual(await seqs('limit=10'), [1, 22, 23, 24, 25, 26, 27, 28, 29, 30]);
    assert.equal((await env.get('/triggers/state?limit=10')).events_dropped, 20);
    await env.post('/triggers/clear');
    await env.post('/triggers/register', { watch_roles: ['solver'], triggers: [onVisit('t0')] });
    const { config, events } = await env.state();
    assert.deepEqual([config.watch_roles, events.map(({ seq, kind }) => [seq, kind])], [['solver'], [[1, 'added']]]);
  });

  it('free their workflow and rows when deleted, and an id can be used again', async () => {
    const env = await newEnv({ websites, triggers: [onVisit('a')] });
    const rollout = await env.rollout();
    await Promise.all([env.visit('/shop/'), rollout.visit('/shop/')]);
    await Promise.all([env.settle(), rollout.settle()]);
    assert.equal((await asOperator(`${gateway.url}/api/envs/${env.id}`, 'DELETE')).status, 200);
    for (const { workflow_id, url } of [env.declared, rollout.created]) {
      assert.equal((await send(`${url}/website/shop/`)).status, 404);
      await gateway.temporal.workflow.getHandle(workflow_id).result();
    }
    const { rows: tables } = await gateway.db.query(
      "select table_name, column_name from information_schema.columns where column_name in ('env', 'ref') and table_schema = 'public'",
    );
    const refs = [env.declared, rollout.created].map(({ workflow_id }) => workflow_id.slice('env:'.length));
    await eventually(async () => {
      for (const { table_name, column_name } of tables) {
        assert.equal(
          (await gateway.db.query(`select from ${table_name} where ${column_name} = any($1)`, [refs])).rowCount,
          0,
          table_name,
        );
      }
    });
    await env.declare({ websites, triggers: [onVisit('a')] });
    assert.deepEqual(await env.kinds(), ['added']);
  });

  it('serve a card whose methods are real routes', async () => {
    const env = await newEnv({ websites, clock: { virtual_time: '2030-01-01T00:00:00Z' } });
    const { extensions } = (await send(`${env.url}/.well-known/agent-env.json`)).body.capabilities;
    assert.ok(extensions.find(({ uri }) => uri === 'urn:agentenv:triggers/v1').params.features.includes('website'));
    for (const { method, endpoint } of extensions.flatMap(({ params }) => Object.values(params.methods))) {
      assert.ok([200, 400].includes((await env.control(method, endpoint)).status), `${method} ${endpoint}`);
    }
  });

  it('are served by a gateway that reports its health, and its metrics to the operator', async () => {
    await eventually(async () =>
      assert.deepEqual((await send(`${gateway.url}/healthz`)).body, {
        ok: true,
        postgres: true,
        temporal: true,
        workers: true,
      }),
    );
    assert.match((await asOperator(`${gateway.url}/metrics`, 'GET')).body, /^stagecue_unstored_items \d+$/m);
  });
});
