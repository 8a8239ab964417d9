import assert from 'node:assert/strict';
import { loadConfig } from '../../cli/config/load.ts';
import { asOperator, newEnv, sharedStack } from '../support/stack.ts';
import { startMcpServer } from '../support/upstreams.ts';
import { act, html, PASSWORD, redirect, signsIn, startTracker } from './tracker.ts';

const textIn = (value) =>
  value instanceof Uint8Array
    ? Buffer.from(value).toString()
    : typeof value === 'object'
      ? Object.values(value ?? {})
          .map(textIn)
          .join(' ')
      : String(value);

describe("an identity's secrets", () => {
  it('are in no log, report, history or answer, though the site repeats them', async () => {
    const echo = ({ headers }, res) => {
      const typed = [JSON.stringify(PASSWORD), new URLSearchParams({ PASSWORD }), PASSWORD.replace('<', '&lt;')];
      return html(
        res,
        `Sorry: ${headers.authorization} ${headers['x-key']} basic-word ${typed} ${headers.cookie}`,
        400,
      );
    };
    const site = await startTracker({
      more: { 'POST /echo': echo, 'POST /away': (_, res) => redirect(res, '/keys/header-word') },
    });
    const server = await startMcpServer({});
    const editor = {
      ...signsIn(),
      headers: { 'x-key': 'Key header-word' },
      basic: { user: 'u', password: 'basic-word' },
    };
    const env = await newEnv({ websites: { app: { url: site.url, identities: { editor } } }, record: true });
    assert.match((await act(env, { path: '/echo', as: 'editor' })).cause, /HTTP 400: Sorry: Basic \[secret\] Key \[/);
    assert.match((await act(env, { path: '/away', as: 'editor' })).cause, /leading to \/keys\/\[secret\]/);

    const { gateway } = await sharedStack();
    const remote = await newEnv({
      servers: { docs: { url: `${server.url}?key=query-word`, headers: { k: 'header-word' } } },
    });
    assert.deepEqual(remote.declared.servers, { docs: { url: server.url } });
    const history = await gateway.temporal.workflow.getHandle(env.declared.workflow_id).fetchHistory();
    const everything = textIn([
      history,
      await env.settle(),
      await Promise.all(['/triggers/state', '/trajectory', '/timeline', '/triggers/explain'].map(env.get)),
      await Promise.all([env, remote].map(({ id }) => asOperator(`${gateway.url}/api/envs/${id}`, 'GET'))),
    ]);
    assert.match(textIn(history), /"activity_type"/, "the history's payloads are read");
    const { cookie, authorization } = site.at('/echo')[0].headers;
    for (const secret of ['-word', 'wörd', 'w%C3%B6rd', authorization.slice(6), /session=([^;]+)/.exec(cookie)[1]])
      assert.ok(!everything.includes(secret), secret);
  });

  it('come from variables, which are then kept from commands', () => {
    process.env.TEST_EDITOR_PASSWORD = PASSWORD;
    const editor = {
      ...signsIn('${TEST_EDITOR_PASSWORD}'),
      headers: { 'X-Key': 'Key ${TEST_KEY:-k}' },
      basic: { user: 'u', password: '${TEST_BASIC:-b}' },
    };
    const websites = { app: { url: 'http://127.0.0.1:8000', identities: { editor } } };
    const { settings, secretNames } = loadConfig('stagecue.yaml', JSON.stringify({ websites }));
    delete process.env.TEST_EDITOR_PASSWORD;
    assert.deepEqual(settings.websites.app.identities, {
      editor: { ...signsIn(), headers: { 'X-Key': 'Key k' }, basic: { user: 'u', password: 'b' } },
    });
    assert.deepEqual([...secretNames].sort(), ['TEST_BASIC', 'TEST_EDITOR_PASSWORD', 'TEST_KEY']);
  });

  it('are refused when malformed, without being repeated', () => {
    for (const [editor, words] of [
      [{}, /needs one of 'headers', 'basic' and 'login'/],
      [{ headers: { 'AgentEnv-Role': 'sesame' } }, /only Stagecue may set/],
      [{ headers: { Key: 'sesame\n' } }, /printable ASCII on one line/],
      [{ headers: { Authorization: 'sesame' }, basic: { user: 'u', password: 'sesame' } }, /not both/],
      [{ login: { path: 'https://example.com/', form: { password: 'sesame' } } }, /starts with \//],
    ] as any) {
      const text = JSON.stringify({ websites: { app: { url: 'http://127.0.0.1:8000', identities: { editor } } } });
      assert.throws(
        () => loadConfig('stagecue.yaml', text),
        ({ message }) => words.test(message) && !message.includes('sesame'),
      );
    }
  });
});
