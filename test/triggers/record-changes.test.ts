import assert from 'node:assert/strict';
import { recordChanges } from '../../api/record-changes.ts';

describe("the console's list of a site's changes", () => {
  it('shows a diff in a shape of its own as the site reported it', () => {
    for (const cart of [{ old: [], new: [1] }, { added: 2 }, { added: ['sku1'] }, null, 'emptied']) {
      const shown = recordChanges({ state_diff: { cart } }).flatMap(({ fields }) => fields.map(({ after }) => after));
      assert.deepEqual(shown, [JSON.stringify(cart)]);
    }
  });

  it('lists records with no net change, and says who did what where the diff leaves it open', () => {
    const state_diff = { mail: { added: [{ id: 1 }], removed: [{ id: 2 }], changed: [] } };
    const changed_by = {
      mail: [
        { id: 1, by: ['agent'], added_by: 'agent' },
        { id: 2, by: ['agent', 'world'], edited_by: { read: ['agent', 'world'] }, removed_by: 'agent' },
        { id: 3, by: ['world', 'agent'], added_by: 'world', removed_by: 'agent' },
      ],
      users: [{ id: 'u1', by: ['agent'], fields: {}, edited_by: { name: ['agent'] } }],
    };
    assert.deepEqual(
      recordChanges({ state_diff, changed_by }).map(({ collection, id, kind, deeds }) => [collection, id, kind, deeds]),
      [
        ['mail', 1, 'added', []],
        ['mail', 2, 'removed', ['read edited by agent and world', 'removed by agent']],
        ['mail', 3, 'no net change', ['added by world', 'removed by agent']],
        ['users', 'u1', 'no net change', ['name edited by agent']],
      ],
    );
  });
});
