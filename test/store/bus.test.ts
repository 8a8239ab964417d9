import assert from 'node:assert/strict';
import { connect, freshAddresses } from '../support/services.ts';
import { eventually } from '../support/wait.ts';

describe('bus', () => {
  it('carries word to another process, also after its connection was cut', async () => {
    const addresses = await freshAddresses();
    const [one, two] = await Promise.all([connect(addresses), connect(addresses)]);
    const heard = new Set();
    two.bus.subscribe('topic', (message) => heard.add(message));
    const reaches = (message) =>
      eventually(() => {
        one.bus.publish('topic', message);
        assert.ok(heard.has(message));
      });
    await reaches('first');
    await one.db.query(
      `select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and query like 'listen%'`,
    );
    await reaches('second');
    await Promise.all([one.close(), two.close()]);
  });
});
