import assert from 'node:assert/strict';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { findChromium, newPage } from '../support/browser.ts';
import { unusedPort } from '../support/ports.ts';
import { MAIN, stagecue, start } from '../support/processes.ts';
import { send } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { childrenOf, control, edit, folderWith, paste, ROOT, statuses, stillRunning, succeededRun } from './support.ts';

// While test files load, so that no test's timeout covers an install.
findChromium();

// The tests are the steps of one session, since each start costs seconds.
describe('the demo, as `npm start` runs it', function () {
  this.timeout(120_000);
  let cwd;
  let up;

  const file = () => join(cwd, 'stagecue.yaml');
  const startDemo = async () => {
    up = await start(['up', '--reset'], { cwd, detached: true });
  };
  const stay = async () => (await send(`${up.printed['Site booking']}api/stays/1`)).body.status;
  const fromTemporalUi = async (path) =>
    (await send(`${up.printed['Temporal UI']}/api/v1/namespaces/default/workflows${path}`)).body;

  /** Opens the site. Gives the Lisbon stay's status in the page's first data call, and the page's text for it. */
  async function openSite() {
    const page = await newPage();
    const firstData = page.waitForResponse('**/api/stays');
    await page.goto(up.printed['Site booking']);
    const { stays } = await (await firstData).json();
    const shown = await page.innerText('[data-stay="1"]');
    await page.close();
    return { status: stays.find(({ id }) => id === 1).status, shown };
  }

  before(async () => {
    const demo = readFileSync(join(ROOT, 'examples/booking/stagecue.yaml'), 'utf8');
    cwd = folderWith({ 'stagecue.yaml': demo.replaceAll('../../dist', join(MAIN, '../..')) });
    await startDemo();
  });
  after(() => up?.stop());

  it('is healthy once it has printed its addresses, and keeps the token private', async () => {
    assert.equal((await send(`${up.url}/healthz`)).status, 200);
    assert.equal(up.printed.Token, 'in .stagecue/token');
    for (const secret of ['token', 'secret-key'])
      assert.equal(statSync(join(cwd, '.stagecue', secret)).mode & 0o777, 0o600);
    assert.deepEqual(JSON.parse(readFileSync(join(cwd, '.stagecue/instance.json'), 'utf8')), {
      url: up.url,
      console: new URL(up.printed.Console).origin,
      temporalUi: up.printed['Temporal UI'],
    });
    assert.match((await send(up.printed.Console)).body, /<title>/);
  });

  it("shows the stay cancelled in the page's first data call", async () => {
    assert.equal(await stay(), 'confirmed');
    const { status, shown } = await openSite();
    assert.equal(status, 'cancelled');
    assert.match(shown, /Cancelled.*burst pipe/s);
    assert.deepEqual(await statuses(up), { 'host-cancels': 'fired' });
    const { events } = await control(up, '/triggers/state');
    assert.deepEqual(events.find(({ kind }) => kind === 'detected').provoking, {
      source: 'website',
      app: 'booking',
      method: 'GET',
      path: '/',
      status: 200,
      role: 'default',
    });
  });

  it('runs the scripted agent for the printed curl line', async () => {
    assert.deepEqual(await paste(up, 'Automation guest-message'), { queued: 1 });
    const { result, workflowId } = await succeededRun(up);
    assert.match(result, /^Scripted agent.*Hello/s);
    await eventually(async () => {
      const { workflowExecutionInfo } = await fromTemporalUi(`/${encodeURIComponent(workflowId)}`);
      assert.equal(workflowExecutionInfo.status, 'WORKFLOW_EXECUTION_STATUS_COMPLETED');
    });
  });

  it('refuses a second `up` on its data folder, and goes on', async () => {
    const { code, stderr } = await stagecue(['up', '--port', '0'], { cwd });
    assert.equal(code, 1);
    assert.match(stderr, new RegExp(`^.*is in use by process ${up.pid}\\. Stop it, or pass another --data\\.\n$`));
    assert.equal(await stay(), 'cancelled');
  });

  it('comes back from kill -9 as it was', async () => {
    const [orphans, before, run] = [childrenOf(up), await control(up, '/triggers/state'), await succeededRun(up)];
    assert.deepEqual(Object.keys(orphans).sort(), ['postgres', 'temporal', 'website-booking']);
    await up.stop('SIGKILL');
    await startDemo();
    assert.deepEqual(stillRunning(orphans), []);
    const { triggers, events } = await control(up, '/triggers/state');
    assert.deepEqual({ triggers, events }, { triggers: before.triggers, events: before.events });
    assert.equal(await stay(), 'cancelled');
    assert.deepEqual(await succeededRun(up), run);
  });

  it('leaves no child after Ctrl-C, and then starts from the beginning', async () => {
    const children = childrenOf(up);
    assert.equal(stillRunning(children).length, 3);
    assert.equal(await up.stop('SIGINT'), 0);
    assert.deepEqual(stillRunning(children), []);
    assert.ok(!existsSync(join(cwd, '.stagecue/instance.json')));
    await startDemo();
    assert.deepEqual([await stay(), await statuses(up)], ['confirmed', { 'host-cancels': 'armed' }]);
  });

  it('tells in the Temporal UI what fired, on what, and how it ended', async () => {
    const viewport = { width: 1280, height: 800 };
    for (const _ of [1, 2, 3]) {
      await paste(up, 'Play again');
      await openSite();
    }
    const failing = {
      id: 'host-replies',
      when: { type: 'website', app: 'booking', path: { equals: '/api/stays/2' } },
      barrier: { at: 'provoking_call' },
      actions: [{ type: 'http', app: 'booking', method: 'POST', path: '/api/stays/99/cancel', as: 'host', body: {} }],
    };
    const headers = { authorization: `Bearer ${readFileSync(join(cwd, '.stagecue/token'), 'utf8')}` };
    await send(`${up.url}/triggers/register`, { body: { triggers: [failing] }, headers });
    await send(`${up.printed['Site booking']}api/stays/2`);

    const page = await newPage({ viewport });
    page.setDefaultTimeout(20_000);
    await page.goto(up.printed.Console);
    await page.getByRole('link', { name: 'default' }).first().click();
    const linkOf = (id) => page.locator('[data-kind=fire]', { hasText: id }).getByRole('link').getAttribute('href');
    const [fired, failed] = [await linkOf('host-cancels'), await linkOf('host-replies')];
    const shows = (text) => page.getByText(text).first().waitFor();

    await page.goto(fired);
    await shows('host-cancels: GET booking / → POST booking /api/stays/1/cancel');
    await shows('host-cancels: verified POST booking /api/stays/1/cancel, and fired');
    await page.goto(failed);
    await shows(/FAILED host-replies: action 0 \(POST booking \/api\/stays\/99\/cancel\) was refused \(HTTP 4\d\d\)/);
    if (process.env.SCREENSHOT) {
      await page.getByText(/^FAILED host-replies/).scrollIntoViewIfNeeded();
      await page.mouse.wheel(0, 200);
      await page.screenshot({ path: process.env.SCREENSHOT });
    }

    // The newest run tells the story too, however little of it is in its own history.
    const workflow = failed.split('/').slice(0, -2).join('/');
    await page.goto(workflow);
    await page.getByRole('tab', { name: 'User Metadata' }).click();
    const details = page.frameLocator('iframe').last();
    await details
      .getByText(/host-cancels: GET booking \/ → POST .*: fired/)
      .first()
      .waitFor();
    await details.getByText('host-replies: armed (fires: 0, failures: 1)').waitFor();

    await page.goto(
      `${workflow.replace(/\/[^/]+$/, '')}?query=${encodeURIComponent('TemporalChangeVersion = "failed"')}`,
    );
    await page
      .getByRole('link', { name: /env:default\./ })
      .first()
      .waitFor();
    await page.close();
    await send(`${up.url}/triggers/remove`, { body: { ids: ['host-replies'] }, headers });
    await paste(up, 'Play again');
  });

  it('shows the old world without the barrier, and the new one with it, when the host is slow', async () => {
    // On loopback the action may win the race, so the scene gets a first action that the test holds.
    let release;
    const slow = createServer((request, response) => {
      if (request.url !== '/think') response.writeHead(404).end();
      else release = () => response.end('{}');
    }).listen(await unusedPort(), '127.0.0.1');
    await new Promise((resolve) => slow.once('listening', resolve));
    try {
      edit(file(), 'websites:\n', `websites:\n  slow: { url: "http://127.0.0.1:${slow.address().port}" }\n`);
      edit(file(), '    actions:\n', '    actions:\n      - { type: http, app: slow, method: POST, path: /think }\n');
      await up.says(/Reloaded/);
      const opening = openSite();
      await eventually(() => assert.ok(release));
      setTimeout(release, 500);
      assert.equal((await opening).status, 'cancelled');

      release = undefined;
      edit(file(), '    barrier: { at: provoking_call }\n', '');
      await up.says(/Reloaded.*Reloaded/s);
      await paste(up, 'Play again');
      const { status, shown } = await openSite();
      assert.equal(status, 'confirmed');
      assert.match(shown, /Confirmed/);
      await eventually(() => release());
      await eventually(async () => assert.equal(await stay(), 'cancelled'));
    } finally {
      slow.close().closeAllConnections();
    }
  });
});
