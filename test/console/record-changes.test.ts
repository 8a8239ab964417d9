import assert from 'node:assert/strict';
import { recordChanges } from '../../console/page/envs/record-changes.ts';

describe("the console's list of a site's changes", () => {
  it('shows a diff in a shape of its own as the site reported it', () => {
    for (const cart of [{ old: [], new: [1] }, { added: 2 }, { added: ['sku1'] }, null, 'emptied']) {
      const shown = recordChanges({ state_diff: { cart } }).flatMap(({ fields }) => fields.map(({ after }) => after));
      assert.deepEqual(shown, [JSON.stringify(cart)]);
    }
  });
});
