import assert from 'node:assert/strict';
import { notesEntry, projectWith } from '../copies/support.ts';
import { asOperator, send } from '../support/stack.ts';
import { gate, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

/** A project with a copied app, and an agent and an action that wait until the test lets them end. */
export async function projectWithSlowWork() {
  const { open, opened } = gate();
  const site = await startSite({ 'POST /task': () => opened, 'POST /slow': () => opened });
  const post = (id, path) => ({
    id,
    when: { type: 'website', app: 'shop', path: { equals: `/${id}` } },
    actions: [{ type: 'http', app: 'shop', method: 'POST', path, idempotent: true }],
  });
  const project = await projectWith({
    websites: { notes: notesEntry(), shop: { url: site.url, allowShared: true } },
    triggers: [post('wait', '/slow'), { ...post('hold', '/quick'), barrier: { at: 'provoking_call' } }],
    agents: { slow: { http: `${site.url}/task` } },
  });
  return { ...project, site, letEnd: () => open({}) };
}

export async function automationAt({ url }, settings = {}) {
  const given = { name: 'triage', prompt: 'Look.', agent: 'slow', trigger: { type: 'webhook' }, ...settings };
  const { status, body } = await asOperator(`${url}/api/automations`, 'POST', given);
  assert.equal(status, 201, JSON.stringify(body));
  const headers = { authorization: `Bearer ${body.webhookSecret}` };
  return {
    call: () => send(body.automation.webhookUrl, { body: 'Hello', headers }),
    /** Waits until the runs, oldest first, have these statuses or error codes. */
    reach: (...endings) =>
      eventually(async () => {
        const { runs } = (await asOperator(`${url}/api/automations/${body.automation.id}/runs`, 'GET')).body;
        assert.deepEqual(runs.map(({ status, error }) => error?.code ?? status).reverse(), endings);
        return runs.reverse();
      }, 60_000),
  };
}
