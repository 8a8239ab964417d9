// A reset or a deletion is finished whatever cuts it off, and until then its env never looks clean.
import assert from 'node:assert/strict';
import { start, variablesFor } from '../support/processes.ts';
import { startRelay } from '../support/relay.ts';
import { freshAddresses } from '../support/services.ts';
import { asOperator, envAt, newEnv, runGateway, runWorker, sharedStack, TOKEN, troubles } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';

const SECRET = 'the-site-control-token';
const clock = { virtual_time: '2030-01-01T00:00:00Z' };
const hang = () => new Promise(() => {});
const fail = (_, res) => res.writeHead(500).end(SECRET);

/** A rollout on a site that says it is made with the SDK. Its control routes do as `faults` says, by path. */
async function rolloutOn(gatewayUrl, document = {}) {
  const faults: any = {};
  let generation = 0;
  const route = (name, answer) => (request, res) => (faults[name] ?? answer)(request, res);
  const at = (name) => ({ endpoint: `/${name}?key=${SECRET}` });
  const methods = { restore: at('restore'), release: at('release'), state: { endpoint: '/state' } };
  const extensions = [
    { uri: 'urn:agentenv:website/v1', params: { methods, stagecue: { rollouts: true } } },
    { uri: 'urn:agentenv:clock/v1', params: { methods: { sync_time: at('sync') } } },
  ];
  const site = await startSite({
    'GET /.well-known/agent-env.json': () => ({ capabilities: { extensions } }),
    'GET /state': () => ({ generation, state_diff: {} }),
    'POST /restore': route('restore', () => ({ generation: ++generation })),
    'POST /release': route('release', () => ({})),
    'POST /sync': route('sync', () => ({})),
  });
  const env = await newEnv({ websites: { shop: { url: site.url, controlToken: SECRET } }, ...document }, gatewayUrl);
  const { id } = await env.rollout();
  site.requests.length = 0;
  return {
    id,
    faults,
    via: ({ url }) => envAt(url, id),
    remove: ({ url }) => asOperator(`${url}/api/envs/${id}`, 'DELETE'),
    gets: (name, count = 1) =>
      eventually(() => assert.ok(site.at(`/${name}`).length >= count, `no call ${count} to /${name}`)),
  };
}

/** Waits for the rollout's workflow of this kind to end, and gives how it did and its activities. */
async function outcome({ temporal }, kind, { id }) {
  const handle = await eventually(async () => {
    for await (const { workflowId } of temporal.workflow.list({ query: `WorkflowId STARTS_WITH '${kind}:${id}.'` }))
      return temporal.workflow.getHandle(workflowId);
    throw new Error(`no ${kind} workflow`);
  });
  const failure = await handle.result().catch((error) => error.cause.message);
  const { events } = await handle.fetchHistory();
  const text = JSON.stringify(events, (key, value) => (key === 'data' ? String(Buffer.from(value, 'base64')) : value));
  assert.doesNotMatch(text, new RegExp(SECRET));
  const steps = events.flatMap((event) => event.activityTaskScheduledEventAttributes?.activityType.name ?? []);
  return { failure, steps };
}

const isForgotten = async ({ db }, { id }) => (await db.query('select from envs where id = $1', [id])).rowCount === 0;

/** As if the process that began the deletion had been gone for a minute. */
const age = ({ db }, { id }) =>
  db.query(`update envs set deleted_at = deleted_at - interval '1 min' where id = $1`, [id]);

/** What any release leaves when it dies just after a reset's first commit. Earlier ones took no lock. */
const leaveResetting = ({ db }, { id }) =>
  db.query(
    `with counter as (update env_versions set version = version + 1 returning version)
     update envs set version = counter.version, live = (live::jsonb || jsonb_build_object('resetting', $2::bigint))::json
     from counter where id = $1`,
    [id, Date.now()],
  );

async function killGateway() {
  const addresses = await freshAddresses();
  const [doomed, gateway] = await Promise.all([
    start(['gateway'], { env: { ...variablesFor(addresses), STAGECUE_TOKEN: TOKEN } }),
    runGateway(addresses),
  ]);
  const [worker, restoring, syncing, releasing] = await Promise.all([
    runWorker(addresses),
    rolloutOn(doomed.url),
    rolloutOn(doomed.url, { clock }),
    rolloutOn(doomed.url),
  ]);
  restoring.faults.restore = syncing.faults.sync = releasing.faults.release = hang;
  const calls = Promise.allSettled([
    restoring.via(doomed).post('/reset'),
    syncing.via(doomed).post('/reset'),
    releasing.remove(doomed),
  ]);
  await Promise.all([restoring.gets('restore'), syncing.gets('sync'), releasing.gets('release')]);
  await doomed.stop('SIGKILL');
  await calls;
  restoring.faults.restore = syncing.faults.sync = releasing.faults.release = undefined;
  await age(gateway, releasing);
  const early = gateway.envs.settle(syncing.id);
  const outcomes = await Promise.all([
    outcome(gateway, 'reset', restoring),
    outcome(gateway, 'reset', syncing),
    outcome(gateway, 'delete', releasing),
  ]);
  return { gateway, worker, restoring, syncing, releasing, early: await early, outcomes };
}

async function killWorker() {
  const addresses = await freshAddresses();
  const gateway = await runGateway(addresses);
  const [doomed, restoring, releasing] = await Promise.all([
    start(['worker', '--public-url', gateway.url], { env: { ...variablesFor(addresses), STAGECUE_TOKEN: TOKEN } }),
    rolloutOn(gateway.url),
    rolloutOn(gateway.url),
  ]);
  restoring.faults.restore = hang;
  releasing.faults.release = (request, res) => {
    releasing.faults.release = hang;
    return fail(request, res);
  };
  await Promise.all([leaveResetting(gateway, restoring), releasing.remove(gateway)]);
  await Promise.all([restoring.gets('restore'), releasing.gets('release', 2)]);
  await doomed.stop('SIGKILL');
  restoring.faults.restore = releasing.faults.release = undefined;
  const early = await gateway.envs.settle(restoring.id);
  const worker = await runWorker(addresses);
  const outcomes = await Promise.all([outcome(gateway, 'reset', restoring), outcome(gateway, 'delete', releasing)]);
  return { gateway, worker, restoring, releasing, early, outcomes };
}

async function failSite() {
  const { gateway } = await sharedStack();
  const [asked, cutOff, deleted] = await Promise.all([1, 2, 3].map(() => rolloutOn(gateway.url)));
  asked.faults.restore = cutOff.faults.restore = deleted.faults.release = fail;
  await leaveResetting(gateway, cutOff);
  const answers = await Promise.all([asked.via(gateway).control('POST', '/reset'), deleted.remove(gateway)]);
  await deleted.gets('release', 2);
  deleted.faults.release = undefined;
  const outcomes = await Promise.all([outcome(gateway, 'reset', cutOff), outcome(gateway, 'delete', deleted)]);
  return { gateway, asked, cutOff, deleted, answers, outcomes };
}

describe('a reset and a deletion that are cut off', () => {
  let byGateway, byWorker, bySite;
  // Together, since they mostly wait for leases to run out.
  before(async function () {
    this.timeout(180_000);
    [byGateway, byWorker, bySite] = await Promise.all([killGateway(), killWorker(), failSite()]);
  });
  after(() => Promise.all([byGateway, byWorker].map((run) => run?.worker.stop().then(run.gateway.stop))));

  it('by the death of a gateway are finished by workflows', async () => {
    const { gateway, restoring, releasing, outcomes } = byGateway;
    assert.deepEqual(outcomes[0], { failure: undefined, steps: ['waitForActions', 'restoreAndRearm'] });
    assert.deepEqual(await troubles(restoring.via(gateway)), []);
    assert.deepEqual(outcomes[2].steps.slice(-2), ['releaseSiteData', 'forgetEnv']);
    await releasing.gets('release', 2);
    assert.equal(await isForgotten(gateway, releasing), true);
  });

  it('before the sites have the clock do not count as done', async () => {
    const { gateway, syncing, early } = byGateway;
    assert.equal(early.problems.at(-1).detail, 'a reset has not finished');
    await syncing.gets('sync', 2);
    assert.deepEqual(await troubles(syncing.via(gateway)), []);
  });

  it('by the death of a worker are finished by the next', async () => {
    const { gateway, restoring, releasing, early } = byWorker;
    assert.equal(early.problems.at(-1).detail, 'a reset has not finished');
    await Promise.all([restoring.gets('restore', 2), releasing.gets('release', 3)]);
    assert.deepEqual(await troubles(restoring.via(gateway)), []);
    assert.equal(await isForgotten(gateway, releasing), true);
  });

  it('by a site that fails leave the env marked, and the site is asked again for the deletion', async () => {
    const { gateway, asked, cutOff, deleted, answers, outcomes } = bySite;
    assert.deepEqual([answers[0].status, answers[1].body], [502, { ok: true }]);
    assert.match(outcomes[0].failure, /shop could not be restored: \/restore answered HTTP 500/);
    for (const { via } of [asked, cutOff])
      assert.deepEqual(await troubles(via(gateway)), ['site_not_restored infrastructure']);
    await deleted.gets('release', 3);
    assert.equal(await isForgotten(gateway, deleted), true);
  });
});

describe('while Temporal is down', () => {
  it('a reset and a deletion answer as usual', async () => {
    const { addresses, gateway: other } = await sharedStack();
    const temporal = await startRelay(Number(addresses.temporal.split(':')[1]));
    const gateway = await runGateway({ ...addresses, temporal: `127.0.0.1:${temporal.port}` });
    const rollout = await rolloutOn(gateway.url);
    temporal.cut();
    assert.deepEqual(await rollout.via(gateway).post('/reset'), { ok: true, not_restored: [] });
    assert.deepEqual((await rollout.remove(gateway)).body, { ok: true });
    await gateway.stop();
    await age(other, rollout);
    await rollout.gets('release');
  });
});
