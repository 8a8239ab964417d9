// A scenario that could not play out as it was written.
import assert from 'node:assert/strict';
import { each, shop } from '../gateway/shop.ts';
import { sendRaw } from '../support/raw.ts';
import { asOperator, newEnv, sharedStack, TOKEN, troubles } from '../support/stack.ts';
import { gate } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const post = (path, more = {}) => ({ type: 'http', app: 'shop', method: 'POST', path, ...more });
const onHome = { type: 'website', app: 'shop', path: { equals: '/' } };

describe('saving an env in the middle of a fire', () => {
  async function savedMidFire(trigger, edited) {
    const answered = gate();
    const { site, env } = await shop({ 'POST /one': () => answered.opened.then(() => ({})) }, { triggers: [trigger] });
    await env.visit('/shop/');
    await eventually(() => assert.equal(site.at('/one').length, 1));
    await env.declare({ websites: { shop: { url: site.url } }, triggers: edited ? [edited] : [] });
    answered.open();
    return [await troubles(env), site.at('/one').length, site.at('/two').length];
  }
  const withNotes = (note, description = 'data') => ({
    description: note,
    when: { ...onHome, 'x-why': note, where: { description: { exists: false, _note: note } } },
    actions: [post('/one', { description: note }), post('/two', { body: { description } })],
  });

  it('changes nothing if only notes have changed, even for a trigger with no id', async () => {
    for (const id of ['t', undefined])
      assert.deepEqual(await savedMidFire({ id, ...withNotes('a') }, { ...withNotes('b'), id }), [[], 1, 1]);
  });

  it('keeps the new notes', async () => {
    const { site, env } = await shop({}, { triggers: [{ id: 't', ...withNotes('old') }] });
    await env.declare({ websites: { shop: { url: site.url } }, triggers: [{ id: 't', ...withNotes('new') }] });
    const { gateway } = await sharedStack();
    const { rows } = await gateway.db.query('select spec from triggers where env like $1', [`${env.id}.%`]);
    assert.deepEqual(
      rows.map(({ spec }) => spec.description),
      ['new'],
    );
  });

  it('marks the env if the trigger is edited or removed', async () => {
    const trigger = { id: 't', ...withNotes('a') };
    for (const edited of [{ id: 't', ...withNotes('a', 'other data') }, undefined])
      assert.deepEqual(await savedMidFire(trigger, edited), [['fire_interrupted scenario'], 1, 0]);
  });
});

describe('a trigger that could never fire', () => {
  it("does not come of a rollout's own role, unless the env chose whom to watch", async () => {
    for (const [watch_roles, fires] of [
      [undefined, 1],
      [['default'], 0],
    ]) {
      const { env } = await shop({}, { watch_roles, triggers: [each('t', {})] });
      const rollout = await env.rollout({ role: 'solver' });
      await rollout.visit('/shop/');
      assert.equal((await rollout.settle()).triggers[0].fire_count, fires);
    }
  });

  it('is a problem until the clock is set, and for good once a mark has been missed', async () => {
    const later = (when) => ({ when: { type: 'time', ...when }, actions: [] });
    const triggers = [each('t', {}), later({ at: 'P1D' }), later({ after: 't', offset: 'P1D' })];
    const clock = { virtual_time: '2030-01-01T00:00:00Z' };
    const { env } = await shop({}, { triggers });
    assert.deepEqual(await troubles(env), ['clock_not_set scenario']);
    await env.put('/clock/set-time', clock);
    await env.visit('/shop/');
    assert.deepEqual(await troubles(env), []);

    await env.post('/reset');
    await env.visit('/shop/');
    await env.put('/clock/set-time', clock);
    assert.deepEqual(await troubles(env), ['clock_not_set scenario']);
    const misspelt = await newEnv({ clock, triggers: [later({ after: 'nothing', offset: 'P1D' })] });
    assert.deepEqual(await troubles(misspelt), ['not_anchored scenario']);
  });
});

describe('a document', () => {
  it('is refused if a name in a template stands for nothing, which can be written as text', async () => {
    const { site, env } = await shop({});
    const sending = (key) => ({ triggers: [{ when: onHome, actions: [post('/out', { query: { key } })] }] });
    const { status, body } = await env.control('POST', '/triggers/register', sending('${API_TOKEN}'));
    assert.equal(status, 400);
    assert.match(body.error, /\$\{API_TOKEN\} has no value here.*variables are not filled in.*\$\$\{API_TOKEN\}/);
    await env.post('/triggers/register', sending('$${API_TOKEN} $${args.price}'));
    await env.visit('/shop/?price=5');
    await env.settle();
    assert.equal(site.at('/out')[0].query.key, '${API_TOKEN} $5');
  });

  it("may name a website as a server's address", async () => {
    const { gateway } = await sharedStack();
    const websites = { shop: { url: 'http://127.0.0.1:1/' } };
    const { declared } = await newEnv({ websites, servers: { shop: { website: 'shop' } } });
    assert.equal(declared.servers.shop.url, 'http://127.0.0.1:1/mcp');
    const { body } = await asOperator(`${gateway.url}/api/envs/typo`, 'PUT', {
      websites,
      servers: { a: { website: 'shp' } },
    });
    assert.match(body.error, /servers.a.website names unknown website 'shp'; did you mean 'shop'/);
  });

  it('that is refused gets a status line that says so', async () => {
    const { gateway } = await sharedStack();
    const headers = { authorization: `Bearer ${TOKEN}` };
    const { status, line } = await sendRaw(gateway, '/api/envs/nope/rollouts', { method: 'POST', headers });
    assert.deepEqual([status, line], [404, 'Not Found']);
  });
});
