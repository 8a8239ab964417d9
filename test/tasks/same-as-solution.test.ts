import assert from 'node:assert/strict';
import fc from 'fast-check';
import { netChanges } from '../../tasks/grade.ts';
import { fillTask } from '../../tasks/params.ts';
import { graded, missOf, played, SETTINGS } from './plays.ts';

const SEED = { users: [1, 2].map((id) => ({ id, name: 'Ann' })) };
const agent = (...write) => ['agent', ...write];
const specOf = (ignore = [], more = {}) => ({
  expect: [{ same_as_solution: true, ignore }],
  solution: [{ answer: '' }],
  ...more,
});
const compared = (writes, solution, spec = specOf()) =>
  graded(spec, { sites: played(writes, SEED), solutionSites: played(solution, SEED) });
const isSame = (writes, solution, spec?) => compared(writes, solution, spec).outcome === 'pass';

describe('same_as_solution', () => {
  /** Two posts with these ids, and a comment on the first. */
  const posts = (first, second, field, target = first) => [
    agent('posts', first, { title: 'a' }),
    agent('posts', second, { title: 'b' }),
    agent('comments', 50, { [field]: target }),
  ];

  it('follows references to new records', () => {
    for (const field of ['post_id', 'postId', 'post', 'topic_id']) {
      assert.ok(isSame(posts(8, 7, field), posts(3, 4, field)), field);
      assert.ok(!isSame(posts(8, 7, field, 7), posts(3, 4, field)), field);
    }
    const swapped = compared(posts(4, 3, 'post_id', 3), posts(3, 4, 'post_id'));
    assert.match(missOf(swapped).nearest, /linked to other records/);
  });

  it('does not take a number that equals a new id for a reference', () => {
    const stay = (id, number) => [agent('stays', id, { nights: number, listing_id: number })];
    assert.ok(isSame(stay(4, 3), stay(3, 3)));
    assert.ok(!isSame(stay(4, 4), stay(3, 3)));
  });

  it('finds a random id inside text', () => {
    const order = (id) => [agent('orders', id, {}), agent('mail', 1, { text: `See /orders/${id}.` })];
    assert.ok(isSame(order('ord_9s6XKzkNRiz8i3Qw'), order('ord_Lk2mPq0ZxV7bN4aT')));
  });

  it('compares the ids that people choose', () => {
    assert.ok(!isSame([agent('files', 'a1', { type: 'file' })], [agent('files', 'a2', { type: 'file' })]));
    assert.ok(!isSame([agent('pages', 'annual-report-2024', {})], [agent('pages', 'annual-report-2025', {})]));
    const [one, other] = ['INV-1', 'INV-2'].map((id) => [agent('bills', id, {})]);
    assert.ok(!isSame(one, other));
    assert.ok(isSame(one, other, specOf(['bills.id'])));
    assert.ok(!isSame([agent('users', 1, null)], [agent('users', 2, null)]));
  });

  it("leaves out the world's changes, and what is ignored or allowed", () => {
    const solution = [agent('stays', 1, { at: 1 })];
    const writes = [['world', 'stays', 1, {}], agent('stays', 2, { at: 2 }), agent('searches', 1, {})];
    assert.ok(isSame(writes, solution, specOf(['stays.at'], { allow: ['shop.searches'] })));
    assert.ok(!isSame(writes, solution, specOf(['stays.at'])));
    assert.ok(!isSame([['world', 'stays', 1, { at: 1 }]], solution));
  });

  it("tells which of the world's records the agent edited or removed", () => {
    for (const deed of [{ read: true }, null]) {
      const mail = (spam, bill, target) => [
        ['world', 'mail', spam, { subject: 'spam' }],
        ['world', 'mail', bill, { subject: 'bill' }],
        agent('mail', target, deed),
      ];
      assert.ok(isSame(mail(2, 1, 2), mail(1, 2, 1)));
      assert.ok(!isSame(mail(2, 1, 1), mail(1, 2, 1)));
    }
  });

  it('explains the difference', () => {
    assert.deepEqual(missOf(compared([agent('users', 1, { name: 'Bo' })], [agent('users', 1, { name: 'Cy' })])), {
      holds: false,
      wanted: "the same changes as the solution's (1 record)",
      found: 'Missing: shop.users 1 changed. Not in the solution: shop.users 1 changed',
      nearest: 'record 1 in shop.users: name is "Bo" (wanted "Cy")',
    });
  });

  it("is invalid without the solution's end state, or without the episode's", () => {
    assert.equal(graded(specOf()).outcome, 'invalid');
    const solutionSites = played([agent('stays', 1, {})]);
    assert.equal(graded(specOf(), { solutionSites, sites: { shop: { state_diff: null } } }).outcome, 'invalid');
  });

  it('depends on neither order nor ids, and sees any record that is left out', () => {
    const size = 6;
    const places = [...Array(size).keys()];
    const order = fc.shuffledSubarray(places, { minLength: size });
    const ids = fc.oneof(
      order.map((each) => each.map((at) => at + 1)),
      fc.uniqueArray(fc.uuid(), { minLength: size, maxLength: size }),
    );
    const notes = fc.array(fc.tuple(fc.constantFrom('a', 'b'), fc.nat(size - 1), fc.nat(size)), {
      minLength: size,
      maxLength: size,
    });
    const holds = (list, ours, theirs, turns) => {
      const writes = (id, sequence) =>
        sequence.map((at) =>
          agent('notes', id[at], { text: list[at][0], parent_id: id[list[at][1]], likes: list[at][2] }),
        );
      const [one, other] = [writes(ours, turns), writes(theirs, places)];
      assert.ok(isSame(one, other));
      assert.equal(netChanges(played(one)), netChanges(played(other)));
      assert.ok(!isSame(one.slice(1), other));
      assert.notEqual(netChanges(played(one.slice(1))), netChanges(played(other)));
    };
    fc.assert(fc.property(notes, ids, ids, order, holds), SETTINGS);
  });
});

describe('netChanges', () => {
  it("counts the world's changes, and leaves out what a task ignores", () => {
    const [early, late] = [1, 2].map((at) => played([['world', 'mail', 1, { at }]]));
    const task = fillTask({ prompt: 'x', ...specOf(['mail.at']) });
    assert.notEqual(netChanges(early), netChanges(late));
    assert.equal(netChanges(early, task), netChanges(late, task));
  });
});
