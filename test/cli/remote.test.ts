import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { harmless } from '../../cli/remote/terminal.ts';
import { NOISY, onOrders, served, settingsFor, shop } from '../client/support.ts';
import { launch, MAIN, run, stagecue } from '../support/processes.ts';
import { scratchDir } from '../support/services.ts';
import { runGateway, TOKEN } from '../support/stack.ts';

const UNSAFE = /(?!\n)[\p{Cc}\p{Bidi_Control}]/u;
const at = (url) => ({ env: { STAGECUE_URL: url, STAGECUE_TOKEN: TOKEN } });

/** Runs a command that must exit with `code`, and print nothing that a terminal would obey. */
async function cli(code, ...args) {
  const ended = await stagecue(args, at((await served()).cue.url));
  const output = ended.stdout + ended.stderr;
  assert.equal(ended.code, code, output);
  assert.doesNotMatch(output, UNSAFE);
  return args.includes('--json') ? JSON.parse(ended.stdout) : output;
}

const says = async (pattern, code, ...args) => assert.match(await cli(code, ...args), pattern);

describe('the commands that call a gateway', function () {
  this.timeout(90_000);

  it('find it and its token in the data folder, and say what to do when they cannot', async () => {
    const { cue } = await served();
    const cwd = scratchDir();
    mkdirSync(join(cwd, '.stagecue'));
    writeFileSync(join(cwd, '.stagecue/instance.json'), JSON.stringify({ url: cue.url }));
    writeFileSync(join(cwd, '.stagecue/token'), `﻿${TOKEN}\r\n`);
    // This machine too, but not by a name that says so.
    const elsewhere = cue.url.replace('127.0.0.1', '[::ffff:127.0.0.1]');
    const cases: any[] = [
      [[], {}, 0, /^$/],
      [['--data', 'other'], {}, 2, /^No gateway is running from other\. Start one/],
      [[], { STAGECUE_TOKEN: 'wrong' }, 1, /does not accept the token in STAGECUE_TOKEN/],
      [['--url', elsewhere], {}, 1, /^Set STAGECUE_TOKEN/],
    ];
    await Promise.all(
      cases.map(async ([args, env, code, message]) => {
        const ended = await stagecue(['rollout', 'list', ...args], { cwd, env });
        assert.match(ended.stderr, message);
        assert.equal(ended.code, code);
      }),
    );
  });

  it('rollout settle says to count a run that the agent spoiled as a failure', async () => {
    const when = { type: 'website', app: 'shop', path: { equals: '/orders' } };
    const { env, visit } = await shop([{ when, actions: [] }]);
    const { id, sites } = await cli(0, 'rollout', 'create', '-e', env.id, '--json');
    await visit('ORDERS', sites.shop);
    await says(/^Not valid.* count it as a failure.*\n.*path_ambiguous/s, 3, 'rollout', 'settle', id);
  });

  it('rollout makes, lists, settles, resets and deletes, and exits 3 on a settle that is not valid', async () => {
    const { env, visit } = await shop([onOrders('/refuses')]);
    const { id, sites, ttl_seconds } = await cli(0, 'rollout', 'create', '-e', env.id, '--ttl', '90', '--json');
    assert.equal(ttl_seconds, 90);
    await visit('orders', sites.shop);
    await Promise.all([
      says(/^Not valid. Do not grade.*\n.*\(cancel\).*TRIGGER/s, 3, 'rollout', 'settle', id),
      says(new RegExp(`^ID .*\n${id} +${env.id} .*\n$`), 0, 'rollout', 'list', '-e', env.id),
      says(/is an env, not a rollout/, 1, 'rollout', 'delete', id, env.id),
    ]);
    await cli(0, 'rollout', 'reset', id);
    assert.equal((await cli(0, 'rollout', 'settle', id, '--json')).valid, true);
    await cli(0, 'rollout', 'delete', id);
    assert.deepEqual(await env.rollouts(), []);
  });

  it('explain gives near misses, and tries a call', async () => {
    const { env, visit, site } = await shop();
    await visit(`order${encodeURIComponent(NOISY)}`);
    await Promise.all([
      says(
        /^cancel: GET shop .* → POST shop \/cancel\n.*Near miss.*\/order.*path: wanted/s,
        0,
        'explain',
        '-e',
        env.id,
      ),
      says(/cancel would fire/, 0, 'explain', '-e', env.id, '--request', 'GET shop /orders/7'),
      says(/would do nothing.*404/, 3, 'explain', '-e', env.id, '--request', 'shop /orders', '--status', '404'),
      says(/did you mean 'cancel'/, 1, 'explain', 'cancle', '-e', env.id),
    ]);
    assert.deepEqual(site.at('/cancel'), []);
  });

  it('tail follows through a reset and a restart of the gateway', async () => {
    const { addresses } = await served();
    const { env, visit } = await shop(undefined, { record: true });
    const gateway = await runGateway(addresses);
    const tail = launch([process.execPath, MAIN, 'tail', '-e', env.id, '--calls'], at(gateway.url));
    await tail.says(/^Following/);
    await visit(`orders/${encodeURIComponent(NOISY)}`);
    await tail.says(/detected +cancel: GET shop \/orders\/.* → 200 \(default\)[\s\S]*cancel: fired/);
    await env.reset();
    await tail.says(/emptied by a reset/);
    await visit('orders/2');
    await tail.says(/call +GET shop \/orders\/2/);

    await gateway.stop();
    await tail.says(/Waiting for the gateway/);
    await visit('orders/3');
    await says(/no answer from .* Is `stagecue up` running/, 2, 'tail', '--url', gateway.url);
    const again = await runGateway(addresses, { port: Number(new URL(gateway.url).port) });
    await tail.says(/The gateway is back/);
    await tail.says(/fired \(2 times\)/);
    await Promise.all([tail.stop(), again.stop()]);
    assert.equal(tail.stdout.match(/ detected /g).length, 3, tail.stdout);
    assert.doesNotMatch(tail.stdout, UNSAFE);
    assert.equal((await cli(0, 'tail', '-e', env.id, '--no-follow', '-n', '1', '--json')).fire_count, 2);
  });

  it('automation prints a curl line that works, and manages by name', async () => {
    const { cue } = await served();
    const created = await cli(0, 'automation', 'create', 'triage', '--agent', 'works', '--prompt', `Look.${NOISY}`);
    const curl = await run(['sh', '-c', /^ +(curl .*)/m.exec(created)[1]]);
    assert.equal(curl.stdout, '{"queued":1}');
    const [{ result }, rotated] = await Promise.all([
      cli(0, 'run', 'wait', 'triage', '--json'),
      cli(0, 'automation', 'rotate', 'triage', '--json'),
      says(/did you mean 'triage'/, 1, 'automation', 'show', 'triag'),
    ]);
    assert.equal(result, `done\n${NOISY}`);
    await cli(0, 'automation', 'pause', 'triage');
    await cue.automation(rotated.automation.id).send(rotated.webhookSecret, 'late');
    await says(/paused +4/, 0, 'automation', 'deliveries', 'triage');
    await cli(0, 'automation', 'update', 'triage', '--cron', '0 9 * * *', '--timezone', 'Europe/Oslo');
    await says(/triage +paused +0 9 \* \* \* \(Europe\/Oslo\) +works/, 0, 'automation', 'list');
    await cue.createAutomation(settingsFor('works', { name: 'triage' }));
    await says(/2 automations have that name/, 1, 'automation', 'delete', 'triage');
    await cli(0, 'automation', 'delete', rotated.automation.id);
  });

  it('run exits 3 for a run that failed and 4 for one that goes on', async () => {
    const { cue } = await served();
    const made = ['fails', 'hangs'].map(
      async (agent) => (await cue.createAutomation(settingsFor(agent))).automation.name,
    );
    const [fails, hangs] = await Promise.all(made);
    await Promise.all([
      says(
        /status +failed\nerror +agent-failed.*Result:\n {2}done\n {2}\\u001b/s,
        3,
        'automation',
        'run',
        fails,
        '--wait',
      ),
      says(/and goes on/, 4, 'automation', 'run', hangs, '--timeout', '0'),
    ]);
    await Promise.all([cli(3, 'run', 'replay', fails, '1', '--wait'), cli(0, 'run', 'cancel', hangs, 'latest')]);
    await Promise.all([
      says(/\n2 +failed +replay .*\n1 +failed +manual/, 0, 'run', 'list', fails),
      says(/has no run 3/, 1, 'run', 'show', fails, '3'),
      says(/status +cancelled/, 3, 'run', 'wait', hangs, '1'),
    ]);
  });

  it('disarm any text, and leave JSON meaning the same', () => {
    const unit = fc.oneof(fc.constantFrom(...NOISY, '\\', '\x7f'), fc.string({ unit: 'binary', maxLength: 1 }));
    const holds = fc.property(fc.string({ unit }), (text) => {
      assert.doesNotMatch(harmless(text), UNSAFE);
      assert.equal(JSON.parse(harmless(JSON.stringify(text))), text);
    });
    fc.assert(holds, { seed: 7 });
  });
});
