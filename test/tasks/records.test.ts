import assert from 'node:assert/strict';
import fc from 'fast-check';
import { equal, graded, missOf, played, SETTINGS, wants } from './plays.ts';

const SEED = { orders: [1, 2].map((id) => ({ id, status: 'open', note: '' })), users: [{ id: 1, name: 'Ann' }] };
const agent = (id, fields, collection = 'orders') => ['agent', collection, id, fields];
const world = (id, fields, collection = 'orders') => ['world', collection, id, fields];
const gradeOf = (expect, writes, more = {}) => graded({ expect, ...more }, { sites: played(writes, SEED) });

const tea = wants('added', { item: 'tea' });
const anyOrder = wants('added', {});
const paid = wants('changed', { id: 1, status: 'paid' });
const noted = wants('changed', { id: 1, note: 'hi' });
const addTea = agent(3, { item: 'tea' });
const pay = agent(1, { status: 'paid' });

describe('grading records', () => {
  const passes = {
    'the record that was asked for': [[tea], [addTea]],
    "the world's changes beside it": [
      [tea],
      [world(4, { item: 'tea' }), addTea, world(1, null), world(2, { note: 'x' })],
    ],
    "the world's edit of another field of it": [[tea], [addTea, world(3, { status: 'sent' })]],
    'an edit that the agent undid': [[tea], [addTea, agent(1, { note: 'x' }), agent(1, { note: '' })]],
    'a record that the agent added and removed': [[tea], [agent(4, { item: 'gin' }), agent(4, null), addTea]],
    'a record that the agent removed and put back': [[tea], [addTea, agent(1, null), agent(1, SEED.orders[0])]],
    'a second try after the world removed the first': [[tea], [agent(4, { item: 'tea' }), world(4, null), addTea]],
    'a new record with the id of one that the world removed': [[tea], [world(2, null), agent(2, { item: 'tea' })]],
    'two records, of which only one fits the narrower expectation': [
      [anyOrder, tea],
      [addTea, agent(4, { item: 'gin' })],
    ],
    'one record whose two fields are expected apart': [[paid, noted], [agent(1, { status: 'paid', note: 'hi' })]],
    'an expected edit over an edit by the world': [[paid], [world(1, { status: 'late' }), pay]],
    "an edit of the world's record": [
      [wants('changed', { seen: true }, { where: equal({ item: 'tea' }) })],
      [world(3, { item: 'tea' }), agent(3, { seen: true })],
    ],
    'any edit, when only the id is named': [[wants('changed', { id: 1 })], [pay]],
    'a removal': [[wants('removed', { id: 2, status: 'open' })], [agent(2, null)]],
    'more than the least': [[{ ...tea, count: { gte: 1 } }], [addTea, agent(4, { item: 'tea' })]],
  };
  for (const [name, [expect, writes]] of Object.entries(passes))
    it(`passes ${name}`, () => assert.equal(missOf(gradeOf(expect, writes)), undefined));

  const fails = {
    'the wrong record': [[tea], [agent(3, { item: 'gin' })], /record 3: item is \\"gin\\" \(wanted \\"tea\\"\)/],
    "the world's record": [[tea], [world(3, { item: 'tea' })], /record 3 fits, but that was the world's doing/],
    'a record that the world corrected': [
      [tea],
      [agent(3, { item: 'gin' }), world(3, { item: 'tea' })],
      /item was last written by the world/,
    ],
    'a record added twice': [[tea], [addTea, agent(4, { item: 'tea' })], /2 such records: 3, 4/],
    'one record for two expectations': [[tea, anyOrder], [addTea], /counts for another expectation/],
    'one edit for two expectations': [[paid, wants('changed', { status: 'paid' })], [pay], /counts for another/],
    'a forbidden record that another expectation wants': [
      [anyOrder, { ...tea, count: 0 }],
      [addTea],
      /1 such record: 3/,
    ],
    "the world's edit, though the agent made another": [
      [paid],
      [world(1, { status: 'paid' }), agent(1, { note: 'x' })],
      /status was last written by the world/,
    ],
    'an edit of other fields than those named': [
      [wants('changed', { id: 1, status: 'open' })],
      [agent(1, { note: 'x' })],
      /status fits, but the agent did not write it/,
    ],
    'another record, made to look like the one that was meant': [
      [wants('changed', { status: 'paid' }, { where: equal({ note: 'mine' }) })],
      [agent(2, { status: 'paid', note: 'mine' })],
      /note picks the record, and the agent changed it/,
    ],
    'another field of the expected record': [[paid], [pay, agent(1, { note: 'x' })], /changed note of shop.orders 1/],
    'a change in another collection': [[tea], [addTea, agent(1, null, 'users')], /removed shop.users 1/],
    "the removal of the world's record": [
      [tea],
      [addTea, world(9, { text: 'x' }, 'mail'), agent(9, null, 'mail')],
      /removed shop.mail 9/,
    ],
    "undoing the world's edit": [
      [tea],
      [addTea, world(1, { note: 'x' }), agent(1, { note: '' })],
      /changed note of shop.orders 1/,
    ],
    "undoing the world's edit by adding the record anew": [
      [tea],
      [addTea, world(1, { note: 'x' }), agent(1, null), agent(1, SEED.orders[0])],
      /changed note of/,
    ],
    "undoing the world's removal": [[tea], [addTea, world(1, null), agent(1, SEED.orders[0])], /added shop.orders 1/],
    "overwriting the world's edit of the agent's own record": [
      [tea],
      [addTea, world(3, { status: 'held' }), agent(3, { status: 'open' })],
      /changed status of shop.orders 3/,
    ],
    "the world's removal": [[wants('removed', { id: 2 })], [world(2, null)], /world's doing/],
  };
  for (const [name, [expect, writes, explanation]] of Object.entries<any>(fails))
    it(`fails ${name}`, () => {
      const result = gradeOf(expect, writes);
      assert.deepEqual([result.outcome, result.reward], ['fail', 0]);
      assert.match(JSON.stringify(missOf(result)), explanation);
    });

  it('lets `allow` excuse a collection or a field, but not a record too many', () => {
    const writes = [pay, agent(1, { note: 'x' }), agent(2, { name: 'Bo' }, 'users')];
    assert.equal(gradeOf([paid], writes, { allow: ['shop.users', 'shop.*.note'] }).outcome, 'pass');
    assert.equal(gradeOf([paid], writes, { allow: ['shop.users'] }).outcome, 'fail');
    assert.equal(gradeOf([paid], writes, { allow: ['shop.orders'] }).outcome, 'fail');
    assert.equal(gradeOf([tea], [addTea, agent(4, { item: 'tea' })], { allow: ['shop.orders'] }).outcome, 'fail');
  });

  it('does not let a metric excuse a change, or use up a record', () => {
    const gin = wants('added', { item: 'gin' }, { metric: 'gin' });
    const result = gradeOf([tea, gin, { ...tea, metric: 'tea' }], [addTea, agent(4, { item: 'gin' })]);
    assert.deepEqual([result.outcome, result.metrics], ['fail', { gin: true, tea: true }]);
  });

  const item = fc.constantFrom('tea', 'gin', 'rum');
  const expectations = fc.array(
    fc.tuple(fc.subarray(['tea', 'gin', 'rum'], { minLength: 1 }), fc.integer({ min: 1, max: 2 })),
    { minLength: 1, maxLength: 3 },
  );
  const toExpect = (list) => list.map(([items, count]) => ({ ...anyOrder, added: { item: { in: items } }, count }));

  it('passes exactly when the records can be dealt out, whatever their order and ids', () => {
    const canDeal = (items, slots) =>
      items.length === 0
        ? slots.length === 0
        : slots.some((slot, at) => slot.includes(items[0]) && canDeal(items.slice(1), slots.toSpliced(at, 1)));
    const holds = (list, items) => {
      const [forth, back] = [items, items.toReversed()].map((each, turn) =>
        gradeOf(
          toExpect(list),
          each.map((name, at) => agent(10 + at + turn * 50, { item: name })),
        ),
      );
      const slots = list.flatMap(([fitting, count]) => Array(count).fill(fitting));
      assert.equal(forth.outcome === 'pass', canDeal(items, slots));
      assert.deepEqual(
        forth.checks.map((check) => check.holds),
        back.checks.map((check) => check.holds),
      );
    };
    fc.assert(fc.property(expectations, fc.array(item, { maxLength: 5 }), holds), { ...SETTINGS, numRuns: 1500 });
  });

  it('never passes an agent that did nothing, whatever the world did', () => {
    const write = fc.tuple(fc.integer({ min: 1, max: 4 }), fc.option(fc.record({ item }), { freq: 3 }));
    const holds = (kind, writes) => {
      const sites = played(
        writes.map(([id, fields]) => world(id, fields)),
        SEED,
      );
      assert.equal(graded({ expect: [wants(kind, {})], allow: ['shop.*'] }, { sites }).outcome, 'fail');
    };
    fc.assert(fc.property(fc.constantFrom('added', 'changed', 'removed'), fc.array(write), holds), SETTINGS);
  });
});
