// What an env's workflow shows of its fires.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { sharedStack } from '../support/stack.ts';
import { startExecutor } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { each, shop } from './shop.ts';

const post = (path) => ({ type: 'http', app: 'shop', method: 'POST', path });
const textOf = (payload) => JSON.parse(Buffer.from(payload.data).toString());

/** The names of signals and local activities, and the summaries and failures of ordinary ones, in every run. */
async function shownFor(env) {
  const { workflow } = (await sharedStack()).gateway.temporal;
  const shown = [];
  for (let runId; runId !== ''; ) {
    const { events } = await workflow.getHandle(env.declared.workflow_id, runId).fetchHistory();
    runId = events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
    const ofRun = events.map((event) => {
      const local = event.markerRecordedEventAttributes?.details.data;
      const summary = event.activityTaskScheduledEventAttributes && event.userMetadata?.summary;
      if (summary) return `activity ${textOf(summary)}`;
      return (
        event.workflowExecutionSignaledEventAttributes?.signalName ??
        event.activityTaskFailedEventAttributes?.failure.message ??
        (local && textOf(local.payloads[0]).activity_type)
      );
    });
    shown.unshift(...ofRun.filter(Boolean));
  }
  return shown;
}

const shows = (env, ...wanted) =>
  eventually(async () => {
    const shown = await shownFor(env);
    assert.deepEqual(
      wanted.filter((name) => !shown.includes(name)),
      [],
      shown.join('\n'),
    );
  });

describe("an env's workflow history", () => {
  it('names the request, each action, each state check and the ending', async () => {
    const check = { http: { app: 'shop', path: '/cart' }, extract: 'n', predicate: { gte: 1 } };
    const triggers = [
      each('two', { method: 'POST' }, [post('/a'), post('/b')]),
      { id: 'full', when: { type: 'state', check }, actions: [] },
    ];
    const { env } = await shop({ 'GET /cart': () => ({ n: 0 }) }, { triggers });
    await env.settle();
    await env.visit('/shop/add?secret=1', { method: 'POST' });
    await shows(
      env,
      'POST shop /add',
      'two: did POST shop /a',
      'two: did POST shop /b, and fired',
      'full: check not met',
    );
  });

  it('has an ordinary activity for an executor and for an action that was slow before, which fails with it', async () => {
    let status = 200;
    const slow = (_, res) => sleep(300).then(() => res.writeHead(status).end());
    const executor = { a2a_url: (await startExecutor(() => {})).url, role: 'executor' };
    const triggers = [each('t', {}, [{ type: 'nl', instruction: 'Do it.' }, post('/slow')])];
    const { env, site } = await shop({ 'POST /slow': slow }, { executor, triggers });
    await env.visit('/shop/first');
    await env.settle();
    status = 409;
    await env.visit('/shop/second');
    await env.settle();
    await shows(
      env,
      'activity t: GET shop /second → instruct the executor',
      'activity t: GET shop /second → POST shop /slow',
      'the action was refused (HTTP 409)',
    );
    assert.ok(
      !(await shownFor(env)).some((name) => name.startsWith('t: GET shop /second')),
      'a local activity sent it',
    );
    assert.equal(site.at('/slow').length, 2);
  });

  it('sums up a batch, and is listed by parent and by failure', async () => {
    const many = Array.from({ length: 12 }, (_, n) => each(`t${n}`, { path: { equals: '/all' } }));
    const { env } = await shop({}, { triggers: [...many, each('deep', { where: { a: { exists: true } } })] });
    await env.visit('/shop/all');
    await shows(env, 't11: fired (and 11 more)');

    const [good, bad] = await Promise.all([env.rollout(), env.rollout()]);
    await bad.visit('/shop/', { body: '{"a":', headers: { 'content-type': 'application/json' } });
    const { workflow } = (await sharedStack()).gateway.temporal;
    async function listed(query) {
      const ids = new Set();
      for await (const { workflowId } of workflow.list({ query })) ids.add(workflowId.split(/[:.]/)[1]);
      return [...ids].sort();
    }
    const ofEnv = `TemporalChangeVersion = "rollout-of-${env.id}"`;
    await eventually(async () => {
      assert.deepEqual(await listed(ofEnv), [good.id, bad.id].sort());
      assert.deepEqual(await listed(`${ofEnv} AND TemporalChangeVersion = "failed"`), [bad.id]);
    });
  });
});
