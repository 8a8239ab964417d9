import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { unusedPort } from '../support/ports.ts';
import { launch, MAIN, stagecue, start, variablesFor } from '../support/processes.ts';
import { freshAddresses, scratchDir, sharedTemporal } from '../support/services.ts';
import { send } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { childrenOf, control, edit, folderWith, paste, statuses, stillRunning, succeededRun } from './support.ts';

const ECHO_SITE = `require('node:http').createServer((request, response) => {
  response.writeHead(request.url === '/' ? 200 : 404, { 'content-type': 'application/json' });
  response.end(JSON.stringify({ cwd: process.cwd(), pid: process.pid, ...process.env }));
}).listen(process.env.PORT, process.env.HOST);`;

const triggerOn = (id, text) =>
  `  - { id: ${id}, when: { type: website, app: echo }, barrier: { at: provoking_call }, actions: [{ type: notify, channel: news, text: ${text} }] }\n`;

describe('stagecue up', function () {
  this.timeout(120_000);

  describe('while its config is edited', () => {
    let up;
    let file;
    let reloads = 0;

    const echo = async () => (await send(`${up.url}/website/echo/`)).body;
    const reloaded = () => up.says(new RegExp(`(Reloaded.*){${++reloads}}`, 's'));

    before(async () => {
      const config = `websites:
  echo: { command: [node, site.cjs], env: { GREETING: "\${GREETING}" } }
  down: { url: "http://127.0.0.1:${await unusedPort()}", roleKey: "\${DOWN_KEY}" }
triggers:
${triggerOn('kept', 'one')}${triggerOn('edited', 'two')}${triggerOn('deleted', 'three')}`;
      file = join(folderWith({ 'site.cjs': ECHO_SITE, 'env.yaml': config }), 'env.yaml');
      const env = {
        ...variablesFor(await freshAddresses()),
        STAGECUE_SECRET_KEY: 'ours',
        DOWN_KEY: 'k',
        GREETING: 'hi',
      };
      up = await start(['up', file], { env });
    });
    after(() => up?.stop());

    it('says in one line that a site is down, and serves the rest', () => {
      assert.match(
        up.stderr,
        /^\S+ warn .*env\.yaml:3:3: the website 'down' does not answer at http:\S+ Start it, or fix its url\.\n$/,
      );
    });

    it("runs a site in the file's folder, with its own keys and none of ours", async () => {
      const seen = await echo();
      assert.deepEqual([seen.cwd, seen.HOST, seen.GREETING], [join(file, '..'), '127.0.0.1', 'hi']);
      const keys = ['WEBSITE_ROLE_KEY', 'AGENTENV_CONTROL_TOKEN', 'WEBSITE_SESSION_SECRET'].map((name) => seen[name]);
      assert.equal(new Set(keys.filter((key) => key.length > 32)).size, 3);
      assert.ok(existsSync(seen.WEBSITE_DATA_DIR));
      assert.deepEqual(
        Object.keys(seen).filter((name) => /^(STAGECUE|TEMPORAL|DATABASE|DOWN_KEY)/.test(name)),
        [],
      );
      assert.ok(!JSON.stringify(seen).includes(readFileSync(join(up.cwd, '.stagecue/token'), 'utf8')));
    });

    it('arms an edited trigger again, drops a deleted one, and leaves the rest alone', async () => {
      const { pid } = await echo();
      assert.deepEqual(await statuses(up), { kept: 'fired', edited: 'fired', deleted: 'fired' });
      // As editors save: a new file takes the old one's name.
      const text = readFileSync(file, 'utf8').replace('two', 'changed').replace(triggerOn('deleted', 'three'), '');
      writeFileSync(`${file}~`, text);
      renameSync(`${file}~`, file);
      await reloaded();
      assert.deepEqual(await statuses(up), { kept: 'fired', edited: 'armed' });
      assert.equal((await echo()).pid, pid);
    });

    it('keeps the last good config through a bad edit, an empty file and a command that fails', async () => {
      const good = readFileSync(file, 'utf8');
      const before = await control(up, '/triggers/state');
      const attempts = [
        [
          good.replace('barrier', 'barier'),
          /env\.yaml:5:\d+: .*did you mean 'barrier'\? \(the last good config keeps running\)/,
        ],
        ['', /env\.yaml is empty/],
        [
          good.replace('site.cjs', 'gone.cjs').replace('one', 'other'),
          /env\.yaml:2:\d+: website-echo exited with code 1: Error: Cannot find module/,
        ],
      ];
      for (const [text, complaint] of attempts) {
        writeFileSync(file, text);
        await up.says(complaint);
        assert.equal((await echo()).GREETING, 'hi');
      }
      writeFileSync(file, good);
      await reloaded();
      const { triggers, events } = await control(up, '/triggers/state');
      assert.deepEqual({ triggers, events }, { triggers: before.triggers, events: before.events });
    });

    it('restarts a site that dies or whose settings change, on the same port', async () => {
      const first = await echo();
      process.kill(first.pid, 'SIGKILL');
      await up.says(/Restarting website-echo, which exited with SIGKILL/);
      await eventually(async () => assert.equal((await echo()).PORT, first.PORT));
      edit(file, '${GREETING}', 'hello');
      await reloaded();
      const { GREETING, PORT, WEBSITE_ROLE_KEY } = await echo();
      assert.deepEqual([GREETING, PORT, WEBSITE_ROLE_KEY], ['hello', first.PORT, first.WEBSITE_ROLE_KEY]);
    });

    it('stops a site that left the file', async () => {
      const children = childrenOf(up);
      assert.deepEqual(stillRunning(children), ['website-echo']);
      writeFileSync(file, '{}');
      await reloaded();
      assert.deepEqual(stillRunning(children), []);
    });
  });

  it("runs init's project on a machine without Postgres", async () => {
    const [cwd, bin] = [scratchDir(), scratchDir()];
    symlinkSync(process.execPath, join(bin, 'node'));
    assert.equal((await stagecue(['init'], { cwd })).code, 0);
    const env = { PATH: bin, TEMPORAL_ADDRESS: (await sharedTemporal()).address };
    const up = await start(['up', '--webhook-port', '0'], { cwd, env });
    assert.ok(existsSync(join(cwd, '.stagecue/pglite')));

    await send(up.printed['Site shop']);
    const { body } = await send(`${up.url}/step`, {
      body: { action: 'call_tool', tool_name: 'list_orders', arguments: {} },
    });
    assert.match(JSON.stringify(body), /Kettle.{1,20}delayed/);

    assert.ok(up.printed['Automation triage'].includes(up.printed.Webhooks));
    assert.deepEqual(await paste(up, 'Automation triage'), { queued: 1 });
    assert.match((await succeededRun(up)).result, /Say what this report is about/);
    for (const path of ['/healthz', '/website/shop/', '/api/automations'])
      assert.equal((await send(up.printed.Webhooks + path)).status, 404);
    assert.equal(await up.stop('SIGTERM'), 0);
  });

  it('stops what it has started when Ctrl-C comes during the start', async () => {
    const cwd = folderWith({ 'stagecue.yaml': 'websites: { never: { command: [sleep, "600"] } }' });
    const up = launch([process.execPath, MAIN, 'up', '--port', '0'], {
      cwd,
      env: variablesFor(await freshAddresses()),
    });
    const children = await eventually(() => {
      assert.deepEqual(stillRunning(childrenOf(up)), ['website-never']);
      return childrenOf(up);
    });
    assert.equal(await up.stop(), 0);
    assert.deepEqual(stillRunning(children), []);
  }).timeout(30_000);

  describe('says in one line what to do about', () => {
    async function assertOneLine(args, options, line) {
      const { code, stderr } = await stagecue(args, options);
      assert.equal(code, 1);
      assert.match(stderr, /^.+\n$/);
      assert.match(stderr, line);
    }

    it('a port in use', async () => {
      const taken = createServer().listen(await unusedPort(), '127.0.0.1');
      await once(taken, 'listening');
      const { port } = taken.address();
      await assertOneLine(['up', '--port', `${port}`], {}, /^Port \d+ is in use\. .* --port\./).finally(() =>
        taken.close(),
      );
    });

    it('a missing program', async () => {
      const cwd = folderWith({ 'stagecue.yaml': 'websites:\n  shop:\n    command: [no-such-program]' });
      const line = /^stagecue\.yaml:3:5: website-shop could not run "no-such-program" \(ENOENT\)\. Install it/;
      await assertOneLine(['up', '--port', '0'], { cwd, env: variablesFor(await freshAddresses()) }, line);
    });

    it("a secret key that would change the webhooks' secrets", async () => {
      const cwd = folderWith({
        'stagecue.yaml':
          'agents: { a: { command: [cat] } }\nautomations: { a: { prompt: p, agent: a, trigger: { type: webhook } } }',
      });
      const env = variablesFor(await freshAddresses());
      await (await start(['gateway'], { cwd, env })).stop();
      const withGeneratedKey = { cwd, env: { ...env, STAGECUE_SECRET_KEY: '' } };
      await assertOneLine(['gateway', '--port', '0'], withGeneratedKey, /secret-key is not this database's/);
      assert.equal(await (await start(['gateway', '--replace-secret-key'], withGeneratedKey)).stop(), 0);
    });

    it('a database that is down, without showing its password', async () => {
      const env = { DATABASE_URL: `postgres://me:hush@127.0.0.1:${await unusedPort()}/db` };
      await assertOneLine(['worker'], { env }, /^(?!.*hush)Cannot use Postgres at 127\.0\.0\.1:\d+\/db .*ECONNREFUSED/);
    });
  });
});
