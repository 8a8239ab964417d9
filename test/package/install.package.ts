import assert from 'node:assert/strict';
import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { childrenOf, folderWith, paste, ROOT, statuses, stillRunning, succeededRun } from '../cli/support.ts';
import { launch, run, whenReady } from '../support/processes.ts';
import { scratchDir } from '../support/services.ts';
import { send } from '../support/stack.ts';

// As in a user's shell: `npm run` would otherwise lend the checkout's programs and prefix.
const env = {
  PATH: process.env.PATH.replace(/[^:]*node_modules\/\.bin:/g, ''),
  npm_config_local_prefix: undefined,
  npm_config_prefer_offline: 'true',
};

async function must(command, cwd) {
  const { code, stdout, stderr } = await run(command, { cwd, env });
  assert.equal(code, 0, `${command.join(' ')}\n${stdout}${stderr}`);
  return stdout;
}

/** A repository of the checkout's files as they are now, with nothing installed or built. */
async function freshRepository() {
  const dir = scratchDir();
  const names = (await must(['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard'], ROOT)).split('\0');
  for (const name of names) if (name && existsSync(join(ROOT, name))) cpSync(join(ROOT, name), join(dir, name));
  const git = ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.invalid', '-c', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Package']]) await must([...git, ...args], dir);
  return dir;
}

const startIn = (cwd, command) =>
  whenReady(launch([...command, '--port', '0', '--console-port', '0'], { cwd, env, detached: true }));

async function pressCtrlC(up) {
  const children = childrenOf(up);
  await up.stop('SIGINT');
  assert.deepEqual(stillRunning(children), []);
}

async function assertWorksFrom(spec) {
  const cwd = folderWith({ 'package.json': '{ "private": true }' });
  await must(['npm', 'install', '--no-audit', '--no-fund', spec], cwd);
  assert.doesNotMatch(await must(['npx', 'stagecue', 'init'], cwd), /Linked/);
  await must(['npx', 'stagecue', 'validate'], cwd);
  await must(['node', '--input-type=module', '-e', "import 'stagecue/client'; import 'stagecue/site';"], cwd);

  const up = await startIn(cwd, ['npx', 'stagecue', 'up']);
  await send(up.printed['Site shop']);
  assert.equal((await send(`${up.printed['Site shop']}api/orders`)).body.orders[0].status, 'delayed');
  assert.deepEqual(await paste(up, 'Automation triage'), { queued: 1 });
  assert.match((await succeededRun(up)).result, /^Scripted agent/);
  assert.equal((await send(new URL('/main.js', up.printed.Console))).status, 200);
  await pressCtrlC(up);

  const began = Date.now();
  const again = await startIn(cwd, ['npx', 'stagecue', 'up']);
  console.log(`    The second start took ${Date.now() - began} ms.`);
  assert.deepEqual(await statuses(again), { 'kettle-is-late': 'fired' });
  await pressCtrlC(again);
}

describe('outside the checkout', () => {
  it('installs from `npm pack`, fires a trigger and runs a webhook', async () => {
    const dir = scratchDir();
    const packed = await must(['npm', 'pack', '--silent', '--pack-destination', dir], ROOT);
    await assertWorksFrom(join(dir, packed.trim().split('\n').at(-1)));
  });

  it('does the same from a git URL', async () => assertWorksFrom(`git+${pathToFileURL(await freshRepository())}`));

  it('plays the demo with `npm start` alone in a fresh clone', async () => {
    const up = await startIn(await freshRepository(), ['npm', 'start', '--']);
    await send(up.printed['Site booking']);
    assert.deepEqual(await statuses(up), { 'host-cancels': 'fired' });
    await pressCtrlC(up);
  });
});
