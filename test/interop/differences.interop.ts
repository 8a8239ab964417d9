// Differences from docs/compatibility.md that change what the world receives, as each gateway shows them.
import assert from 'node:assert/strict';
import { registering } from '../triggers/malformed.ts';
import { onBoth } from './sides.ts';
import { barrier, onCall, tool } from './transcript.ts';

const differs = (title, script, expected) => it(title, async () => assert.deepEqual(await onBoth(script), expected));

describe('the gateways differ on purpose', () => {
  differs(
    'in the actions that a failed one-shot sends again',
    async (side) => {
      await side.register([{ id: 't', when: onCall('say'), barrier, actions: [tool('note'), tool('broken')] }]);
      await side.call('say');
      await side.call('say');
      return side.world.server.calls.map(({ name }) => name).join(' ');
    },
    { python: 'say note broken say note broken', ours: 'say note broken say broken' },
  );

  differs(
    'in checking state after a website write, with no website trigger registered',
    async (side) => {
      const check = { tool: 'list', extract: 'items', predicate: { exists: true } };
      await side.register([{ id: 't', when: { type: 'state', check }, actions: [] }]);
      await side.visit('/items', { body: { sku: 'A1' } });
      if (side.name === 'python') await side.reaches('t', { status: 'fired' });
      await side.quiet();
      return side.world.server.argsOf('list').length;
    },
    { python: 1, ours: 0 },
  );

  differs(
    'in taking a misspelt key, a rounded integer or a regex with scoped flags',
    async (side) => {
      const statuses = [];
      for (const rest of [{ were: {} }, { where: { n: { equals: 2 ** 53 } } }, { where: { n: { regex: '(?i:a)' } } }]) {
        statuses.push((await side.post('/triggers/register', registering({ when: onCall('say', rest) }))).status);
        await side.post('/triggers/clear');
      }
      return statuses;
    },
    { python: [200, 200, 200], ours: [400, 400, 400] },
  );

  differs(
    "in passing on an agent's integer beyond 2^53",
    async (side) => {
      const { status } = await side.step(
        '{"action":"call_tool","tool_name":"note","arguments":{"n":9007199254740993}}',
      );
      return [status, side.world.server.calls.length];
    },
    { python: [200, 1], ours: [400, 0] },
  );
});
