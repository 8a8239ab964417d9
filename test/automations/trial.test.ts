import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { createAccount } from '../../store/automations/accounts.ts';
import { installation } from '../webhooks/installation.ts';

describe('a sample call', () => {
  let gateway, echo, addAgent;
  before(async () => ({ gateway, echo, addAgent } = await installation()));
  const tryOn = async ({ id }, sample, token?) => (await gateway.api('POST', `/${id}/try`, sample, token)).body;

  it('shows whether the filter passes, and the task that the real call then gives, and leaves nothing', async () => {
    const filter = { 'body.level': { equals: 'error' }, 'headers.sentry-hook-resource': { equals: 'issue' } };
    const trigger = { type: 'webhook', filter, group: { by: 'body.level', window: 'PT1S' } };
    const hook = await gateway.create({ trigger, agent: addAgent({ http: echo.url, maxTaskChars: 1000 }) });
    const headers = { 'Sentry-Hook-Resource': 'issue', 'Content-Type': 'application/x-www-form-urlencoded' };
    const body = new URLSearchParams({ level: 'error', text: '<boom>'.repeat(500) }).toString();
    const reason = 'body.level did not match';
    assert.deepEqual(await tryOn(hook, { body: { level: 'info' }, headers }), {
      passes: false,
      reason,
      group: null,
      task: null,
    });
    assert.match((await tryOn(hook, { body: 'x'.repeat(65_537) })).reason, /over 65536 bytes/);
    const trial = await tryOn(hook, { body, headers });
    assert.deepEqual([await hook.runs(), await hook.reasons()], [[], []]);
    await hook.call(body, headers);
    await hook.reach('succeeded');
    assert.deepEqual(trial, { passes: true, reason: null, group: '"error"', task: echo.tasksOf(hook)[0] });

    await hook.patch({ prompt: 'p'.repeat(999) });
    assert.match((await tryOn(hook, { body, headers })).reason, /leaves no room/);
  });

  it("is matched as a GitHub event, needs no signature, and is only for the automation's account", async () => {
    const token = await createAccount(gateway.db, randomUUID());
    const hook = await gateway.create(
      { paused: true, trigger: { type: 'github', repo: 'a/b', event: 'push', branch: 'main' } },
      token,
    );
    const push = (branch, event = 'push') => ({
      body: { ref: `refs/heads/${branch}`, repository: { full_name: 'a/b' } },
      headers: { 'X-GitHub-Event': event },
    });
    assert.match((await tryOn(hook, push('main'), token)).task, /called by GitHub.*<webhook-event>push</s);
    assert.equal((await tryOn(hook, push('old'), token)).reason, 'push in a/b, on branch old did not match');
    assert.match((await tryOn(hook, push('main', 'ping'), token)).reason, /handshake/);
    assert.match((await tryOn(hook, {}, token)).reason, /no X-GitHub-Event/);
    assert.equal((await tryOn(hook, push('main'))).error, 'not-found');
  });
});
