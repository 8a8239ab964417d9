import assert from 'node:assert/strict';
import { answering, each, shop } from './shop.ts';

describe('explaining', () => {
  it('names the clause that a near miss failed, and the usual causes', async () => {
    const { env } = await shop(
      { 'GET /gone': answering(410) },
      {
        triggers: [
          each('role', { path: { equals: '/cart' }, roles: ['solver'] }),
          each('status', { path: { equals: '/gone' } }),
          each('type', { path: { equals: '/cart' }, where: { n: { equals: 1 } } }),
          each('path', { path: { equals: '/carts' } }),
          { id: 'later', when: { type: 'time', after: 'rol', offset: 'PT1M' }, actions: [] },
        ],
      },
    );
    assert.match(env.declared.warnings[0], /when.after names 'rol', which is not registered/);
    for (const path of ['/cart?n=one', '/gone']) await env.visit(`/shop${path}`);
    const [role, status, type, path, later] = (await env.get('/triggers/explain')).triggers;
    const nearest = ({ near_misses: [{ clause, wanted, got }] }) => [clause, wanted, got];
    assert.deepEqual([role, status, type, path].map(nearest), [
      ['role', 'solver', 'default'],
      ['status', 'below 400', '410'],
      ['where.n', '1', 'a string'],
      ['path', '"/carts"', '/cart'],
    ]);
    assert.match(role.near_misses[0].hint, /A browser.*counts as 'default'/);
    assert.match(type.near_misses[0].hint, /wanted a number and got a string/);
    assert.match(later.explanation, /'rol' is not a registered trigger; did you mean 'role'\? The clock is not set/);
  });

  it('says what a described request would fire, with no effect', async () => {
    const state = {
      id: 'state',
      when: { type: 'state', check: { tool: 'list_website_urls', predicate: { exists: true } } },
      actions: [],
    };
    const { site, env } = await shop({}, { triggers: [state] });
    assert.match(env.declared.warnings[0], /only once the env has a website trigger/);
    assert.match((await env.get('/triggers/explain')).triggers[0].explanation, /no website trigger/);
    await env.register(each('big', { where: { n: { equals: '5' } } }), each('gets', { method: 'GET' }));
    const { call, triggers } = await env.post('/triggers/test', { app: 'shop', method: 'POST', path: '/cart?n=5' });
    assert.equal(call, 'POST shop /cart → 200 (default)');
    assert.deepEqual(
      triggers.map(({ id, would }) => [id, would]),
      [
        ['state', 'check'],
        ['big', 'fire'],
        ['gets', 'nothing'],
      ],
    );
    assert.equal(triggers[2].reason, 'method wanted GET and got POST');
    assert.deepEqual([site.requests, await env.kinds()], [[], ['added', 'added', 'added']]);
  });
});
