import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { folderWith } from '../cli/support.ts';
import { shows } from '../console/support.ts';
import { newPage } from '../support/browser.ts';
import { start, variablesFor } from '../support/processes.ts';
import { startRelay } from '../support/relay.ts';
import { freshAddresses, sharedTemporal } from '../support/services.ts';
import { envAt, send, TOKEN } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { BARRIER, DESKTOP, link, on, pictures, post } from './console-support.ts';

const OUTSIDE_UI = 'https://temporal.example.test/ui';

describe('the console of an installation on an outside Temporal', function () {
  this.timeout(120_000);
  let up, page, relay, env, configWith;
  const trigger = (id, more = {}) => ({ id, when: on(`/${id}`), barrier: BARRIER, actions: [post('/act')], ...more });

  before(async () => {
    const [addresses, site] = await Promise.all([freshAddresses(), startSite()]);
    relay = await startRelay(Number(addresses.temporal.split(':')[1]));
    configWith = (...more) =>
      JSON.stringify({ websites: { shop: { url: site.url } }, triggers: [trigger('a'), trigger('b'), ...more] });
    up = await start(['up', '--temporal-ui', `${OUTSIDE_UI}/`], {
      cwd: folderWith({ 'stagecue.yaml': configWith() }),
      env: { ...variablesFor({ ...addresses, temporal: `127.0.0.1:${relay.port}` }), STAGECUE_TOKEN: TOKEN },
    });
    env = envAt(up.url, 'default');
    page = await newPage({ viewport: DESKTOP });
    await page.goto(up.printed.Console);
  });
  after(async () => {
    await page.close();
    await up.stop();
  });

  it("links into that Temporal's UI, to a workflow and a run that it has", async () => {
    await env.visit('/shop/a');
    const { uiUrl } = await sharedTemporal();
    const [toWorkflow, toRun] = await Promise.all(
      ['Workflow in Temporal', 'In Temporal'].map((name) => link(page, name).getAttribute('href')),
    );
    const path = toWorkflow.slice(OUTSIDE_UI.length);
    assert.match(
      toWorkflow,
      /^https:\/\/temporal\.example\.test\/ui\/namespaces\/default\/workflows\/env%3Adefault\.\w+$/,
    );
    const [, runId] = /^\/([\da-f-]{36})\/timeline$/.exec(toRun.slice(toWorkflow.length));
    // The UI's page reads this for such an address.
    const { status, body } = await send(`${uiUrl}/api/v1${path}?execution.runId=${runId}`);
    assert.deepEqual([status, body.workflowExecutionInfo.execution.runId], [200, runId]);
  });

  it('says why an edit of the config file was refused, until the file is good again', async () => {
    const edit = (text) => writeFileSync(join(up.cwd, 'stagecue.yaml'), text);
    await link(page, 'Triggers').click();
    edit(configWith(trigger('c', { actions: [post('/act', { app: 'shpo' })] })));
    await shows(page.getByRole('alert'), /The config file was refused.* \S*stagecue\.yaml:1:\d+: .*'shpo'/);
    await pictures(page, 'refused-edit');
    edit('triggers: [');
    await shows(page.getByRole('alert'), /The config file was refused(?!.*shpo)/);
    edit(configWith(trigger('c')));
    await shows(page.locator('main'), /^(?!.*refused).*3 triggers/);
  });

  it('shows an outage of Temporal, and the call that waits for it', async () => {
    await link(page, 'Timeline').click();
    await shows(page.locator('.live'), /^Live$/);
    relay.cut();
    const visit = env.visit('/shop/b');
    await shows(page.locator('main'), /^Temporal is not answering\..* Stalled .* running b .*GET shop \/b/);
    await pictures(page, 'outage');
    await link(page, 'Triggers').click();
    await shows(page.locator('dd.warning'), /GET shop \/b/);
    await visit;
    relay.mend();
    await link(page, 'Timeline').click();
    await shows(page.locator('main'), /^default .*Temporal is unreachable.* Live .* b fired/);
  });
});
