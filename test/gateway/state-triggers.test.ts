import assert from 'node:assert/strict';
import { send } from '../support/stack.ts';
import { gate } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { answering, each, shop } from './shop.ts';

describe('state triggers', () => {
  const isFull = {
    id: 'full',
    when: { type: 'state', check: { http: { app: 'shop', path: '/cart' }, extract: 'items', predicate: { gte: 2 } } },
    actions: [],
  };
  const somewhere = each('somewhere', { path: { equals: '/somewhere' } });

  it('are checked after a successful website write, and only if a website trigger is registered', async () => {
    const { site, env, counts } = await shop(
      { 'GET /cart': () => ({ items: 2 }), 'POST /bad': answering(400) },
      { triggers: [isFull] },
    );
    await env.visit('/shop/add', { method: 'POST' });
    await env.register(somewhere);
    for (const [method, path] of [
      ['GET', 'add'],
      ['OPTIONS', 'add'],
      ['POST', 'bad'],
    ])
      await env.visit(`/shop/${path}`, { method });
    await send(`${env.url}/svc/shop/add`, { method: 'POST' });
    assert.deepEqual([await counts(), site.at('/cart').length], [{ full: 0, somewhere: 0 }, 0]);
    await env.visit('/shop/add', { method: 'DELETE' });
    assert.deepEqual([await counts(), site.at('/cart').length], [{ full: 1, somewhere: 0 }, 1]);
  });

  it('are checked once more for writes made during a check', async () => {
    const answered = gate();
    let items = 0;
    const { site, env, counts } = await shop(
      {
        'POST /add': () => ({ items: ++items }),
        'GET /cart': () => ((read) => answered.opened.then(() => read))({ items }),
      },
      { triggers: [isFull, somewhere] },
    );
    await env.visit('/shop/add', { method: 'POST' });
    await eventually(() => assert.equal(site.at('/cart').length, 1));
    for (let n = 0; n < 3; n++) await env.visit('/shop/add', { method: 'POST' });
    answered.open();
    assert.deepEqual([(await counts()).full, site.at('/cart').length], [1, 2]);
  });
});
