// A real gateway and worker, each with the config file, driven by the commands and from the console.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Stagecue } from '../../client/index.ts';
import { legacyAgent, legacyTask } from '../activities/a2a-agents.ts';
import { folderWith } from '../cli/support.ts';
import { button, lookAgain, shows } from '../console/support.ts';
import { newPage } from '../support/browser.ts';
import { stagecue, start, variablesFor } from '../support/processes.ts';
import { freshAddresses } from '../support/services.ts';
import { eventually } from '../support/wait.ts';
import { httpAgent, post, TOKEN } from '../webhooks/installation.ts';
import { RECEIVER_SECRET, resultReceiver } from './support.ts';

const LONG = `${'word '.repeat(7600)}the end`;
const TRACE = 'Error: boom\n    at one (a.js:1)\n    at two (b.js:2)';

describe('an operator', function () {
  this.timeout(120_000);
  let gateway, worker, cue, echo, receiver, page;

  before(async () => {
    const file = { kind: 'file', file: { bytes: 'AP8=', name: 'report.pdf' } };
    const filer = await legacyAgent(() => legacyTask('completed', [{ artifactId: 'a', parts: [file] }]));
    const closed = await httpAgent();
    closed.close();
    [echo, receiver] = [await httpAgent(() => LONG), await resultReceiver((count) => (count > 1 ? 410 : 204))];
    const config = {
      tasks: { greet: { prompt: 'Say hello.', expect: [{ answer: { regex: 'the end' } }] } },
      agents: {
        echo: { http: echo.url },
        filer: { a2a: filer.url },
        closed: { http: closed.url },
        crashes: { command: ['sh', '-c', 'printf "%s" "$0" >&2; exit 1', TRACE], sandbox: false },
      },
      receivers: { ours: { prefix: receiver.url, secret: '${RESULT_SECRET}' } },
    };
    const cwd = folderWith({ 'stagecue.json': JSON.stringify(config) });
    const env = { ...variablesFor(await freshAddresses()), STAGECUE_TOKEN: TOKEN, RESULT_SECRET: RECEIVER_SECRET };
    gateway = await start(['gateway', 'stagecue.json'], { cwd, env });
    worker = await start(['worker', 'stagecue.json', '--public-url', gateway.url], { cwd, env });
    cue = new Stagecue({ url: gateway.url, token: TOKEN });
    page = await newPage({ viewport: { width: 390, height: 844 } });
    await page.goto(gateway.printed.Console);
    await page.getByLabel(/token/i).fill(TOKEN);
    await page.keyboard.press('Enter');
    await page.getByRole('navigation', { name: 'Main' }).waitFor();
  });
  after(() => Promise.all([gateway?.stop(), worker?.stop()]));

  async function cli(code, ...args) {
    const ended = await stagecue(args, { cwd: gateway.cwd, env: { STAGECUE_URL: gateway.url, STAGECUE_TOKEN: TOKEN } });
    assert.equal(ended.code, code, ended.stdout + ended.stderr);
    return ended.stdout;
  }
  async function create(name, settings = {}) {
    const made = await cue.createAutomation({
      name,
      prompt: 'Go.',
      agent: 'echo',
      trigger: { type: 'webhook' },
      ...settings,
    });
    return Object.assign(cue.automation(made.automation.id), {
      url: made.automation.webhookUrl,
      secret: made.webhookSecret,
    });
  }
  const open = (...segments) => page.goto(`${new URL(page.url()).origin}/#/${segments.join('/')}`);
  const [dialog, main] = [() => page.getByRole('dialog'), () => page.locator('main')];

  it('tries a graded task in a rollout, runs it, has its result posted, and reads the grade first', async () => {
    const automation = await create('graded', { env: 'default', task: 'greet', onFinish: { url: receiver.url } });
    assert.equal((await fetch(automation.url, { method: 'HEAD' })).status, 200);
    const { task } = JSON.parse(await cli(0, 'automation', 'try', 'graded', '--body', '<hi>', '--json'));
    const run = await (await automation.send(automation.secret, '<hi>')).wait();
    assert.equal(task.replaceAll('ROLLOUT', run.rolloutId), echo.tasksOf(automation)[0]);
    await eventually(() => assert.equal(receiver.posts[0].data.run.result.outcome, 'pass'));

    await open('automations', automation.id, run.id);
    await shows(dialog(), /Grade pass Reward 1 word word .* the end holds .*Post of the result: delivered.*HTTP 204/);
  });

  it('changes one part of a trigger from the terminal and keeps the rest, and saves a file', async () => {
    const nightly = await create('nightly', {
      agent: 'filer',
      trigger: { type: 'schedule', cron: '@yearly', timezone: 'Europe/Oslo' },
    });
    assert.match(
      await cli(0, 'automation', 'update', 'nightly', '--cron', '0 9 1 1 *'),
      /0 9 1 1 \* \(Europe\/Oslo\).*At 09:00/s,
    );
    await cli(0, 'automation', 'update', 'nightly', '--timezone', 'Asia/Tokyo', '--no-on-finish');
    assert.deepEqual((await nightly.get()).trigger, { type: 'schedule', cron: '0 9 1 1 *', timezone: 'Asia/Tokyo' });

    assert.match(await cli(0, 'automation', 'run', 'nightly', '--wait'), /1 +report.pdf/);
    await cli(0, 'run', 'file', 'nightly', 'latest', '1', '--out', 'saved');
    assert.deepEqual([...readFileSync(join(gateway.cwd, 'saved'))], [0, 255]);
    await open('automations', nightly.id);
    await shows(main(), /At 09:00.*Next runs .*Jan 1/);
    await button(page, 'Run 1').click();
    const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download report.pdf').click()]);
    assert.deepEqual([...readFileSync(await download.path())], [0, 255]);
  });

  it('edits every setting in the console, keeps a draft through Escape, and tries a sample', async () => {
    const automation = await create('plain');
    await open('automations', automation.id);
    await button(page, 'Edit').click();
    const field = (name) => dialog().locator(`[name=${name}]`);
    const typed = {
      ...{
        name: 'edited',
        prompt: 'One.\nTwo.',
        env: 'default',
        task: 'greet',
        filter: '{"level":{"equals":"error"}}',
      },
      ...{
        by: 'id',
        window: 'PT1M',
        url: `${receiver.url}/x`,
        concurrency: '2',
        perHour: '3',
        backlog: '4',
        keepDays: '30',
      },
    };
    for (const [name, value] of Object.entries(typed)) await field(name).fill(value);
    await field('agent').selectOption('filer');
    await field('sender').selectOption('github');
    await field('succeeded').uncheck();
    await field('shareResult').check();
    for (const _ of [1, 2, 3]) await page.keyboard.press('Escape');
    await lookAgain(page);
    await button(page, 'Save').click();
    await shows(dialog(), /Copy the secret now/);
    await button(page, 'Done').click();
    const { updatedAt, ...saved } = await automation.get();
    assert.deepEqual(saved, {
      ...saved,
      ...{
        name: 'edited',
        prompt: 'One.\nTwo.',
        agent: 'filer',
        env: 'default',
        task: 'greet',
        shareResult: true,
        keepDays: 30,
      },
      trigger: {
        type: 'webhook',
        sender: 'github',
        filter: JSON.parse(typed.filter),
        group: { by: 'id', window: 'PT1M' },
      },
      onFinish: { url: typed.url, events: ['failed', 'cancelled'] },
      limits: { concurrency: 2, perHour: 3, backlog: 4 },
    });

    await shows(page.locator('h1'), /edited/);
    await button(page, 'Edit').click();
    await button(page, 'Save').click();
    await dialog().waitFor({ state: 'detached' });
    assert.deepEqual({ ...(await automation.get()), updatedAt }, { ...saved, updatedAt });

    await button(page, 'Try a sample').click();
    await button(page, 'Try').click();
    await shows(dialog(), /It would make no run: level did not match/);
    await field('body').fill('{"level":"error","id":7}');
    await button(page, 'Try').click();
    await shows(dialog(), /in the group 7.*One\. Two\. Say hello\..*<webhook-body>/);
    await button(dialog(), 'Cancel').click();
  });

  it("gives Stripe's secret once Stripe has issued it, and sees no stale notice after Resume", async () => {
    const automation = await create('payments', { paused: true, trigger: { type: 'webhook', sender: 'stripe' } });
    await open('automations', automation.id);
    await shows(main(), /Waiting for Stripe's secret/);
    await page.getByLabel("Stripe's secret").fill('whsec_from_stripe');
    await button(page, 'Save secret').click();
    await eventually(async () => assert.equal((await automation.get()).awaitsSecret, false));
    await button(page, 'Run now').click();
    await shows(page.locator('.notices'), /is paused/);
    await button(page, 'Resume').click();
    await shows(page.locator('.notices'), /^Resumed/);
  });

  it("finds each kind of failure in words one click from the first page, at a phone's width", async () => {
    const [crashing, unreachable, unposted, refusing] = await Promise.all([
      create('crashing', { agent: 'crashes' }),
      create('unreachable', { agent: 'closed' }),
      create('unposted', { onFinish: { url: receiver.url } }),
      create('refusing'),
    ]);
    // The receiver takes only its first post.
    await Promise.all([
      crashing.start(),
      unreachable.start(),
      unposted.start(),
      unposted.start(),
      post(refusing.url, ''),
    ]);
    await open();
    await page.getByRole('link', { name: /^Automations/ }).click();
    for (const [name, cause] of Object.entries({
      crashing: /Run 1 failed: sh exited with status 1: Error: boom/,
      unreachable: /could not reach the agent \(ECONNREFUSED\)/,
      unposted: /was not delivered: the receiver answered HTTP 410/,
      refusing: /A call was refused: it had no secret/,
    })) {
      await eventually(async () => {
        await lookAgain(page);
        assert.match(await page.getByRole('row').filter({ hasText: name }).innerText(), cause);
      });
    }
    assert.ok(await page.locator('.table').evaluate((table) => table.scrollWidth <= table.clientWidth));
    await button(page, 'Failing').click();
    await eventually(async () => assert.equal(await page.getByRole('link', { name: 'graded' }).count(), 0));
    await page.getByRole('link', { name: 'crashing' }).click();
    await page.getByRole('link', { name: 'Open the run' }).click();
    assert.ok((await dialog().getByRole('alert').innerText()).endsWith(TRACE));
    await button(page, 'Done').click();
    await button(page, 'Dismiss failures').click();
    await eventually(async () => assert.equal((await crashing.get()).failure, null));

    await open('automations', unreachable.id);
    await shows(main(), /retrying .*Waiting: could not reach the agent \(ECONNREFUSED\)\. Next try/);
    await unreachable.delete();
    await open('automations', unposted.id);
    await button(page, 'Not posted').click();
    await shows(main(), /Not posted: the receiver answered HTTP 410/);
    await page
      .getByRole('button', { name: /^Run \d/ })
      .first()
      .click();
    assert.equal(await dialog().locator('.result').innerText(), LONG);
  });
});
