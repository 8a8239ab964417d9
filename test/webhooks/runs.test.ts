import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageRoot } from '../../store/database.ts';
import { legacyAgent, legacyTask, sdkAgent } from '../activities/a2a-agents.ts';
import { requireSandbox } from '../support/programs.ts';
import { scratchDir } from '../support/services.ts';
import { eventually } from '../support/wait.ts';
import { gate, httpAgent, installation } from './installation.ts';

await requireSandbox();

describe('a run', () => {
  let gateway, addAgent, echo, envs;
  before(async () => ({ gateway, addAgent, echo, envs } = await installation()));
  const node = (script) => [process.execPath, '-e', script];
  const bodyOf = (task) => /<webhook-body>\n(.*)\n<\/webhook-body>$/s.exec(task)[1];
  const cancel = (hook, run) => gateway.api('POST', `/${hook.id}/runs/${run.id}/cancel`);

  async function start(config, settings = {}) {
    const hook = await gateway.create({ agent: addAgent(config), ...settings });
    await hook.call('body');
    return hook;
  }
  const runOn = async (config, status, settings = {}) => (await (await start(config, settings)).reach(status))[0];

  it('waits its turn without holding up other automations, and a full backlog answers 429', async () => {
    const { open, opened } = gate();
    const slow = await httpAgent(() => opened);
    const hook = await gateway.create({ agent: addAgent({ http: slow.url }), limits: { concurrency: 1, backlog: 3 } });
    await hook.call('1', { 'idempotency-key': '1' });
    await hook.reach('running');
    for (const body of ['2', '3', '4']) await hook.call(body);
    const full = await hook.call('5');
    assert.deepEqual(
      [full.status, full.headers.get('retry-after'), await hook.reasons()],
      [429, '60', ['backlog-full']],
    );
    assert.equal((await hook.call('1', { 'idempotency-key': '1' })).status, 202);
    await runOn({ http: echo.url }, 'succeeded');

    const [, , third] = await hook.reach('running', 'queued', 'queued', 'queued');
    assert.equal((await cancel(hook, third)).body.run.status, 'cancelled');
    assert.equal((await hook.call('6')).status, 202);
    open('done');
    const [first] = await hook.reach('succeeded', 'succeeded', 'cancelled', 'succeeded', 'succeeded');
    assert.deepEqual(slow.tasksOf(hook).map(bodyOf), ['1', '2', '4', '6']);
    assert.equal((await cancel(hook, first)).body.error, 'run-finished');
  });

  it('waits for the hourly limit, and while its automation is paused', async () => {
    const hook = await gateway.create({ limits: { perHour: 2 } });
    for (const body of '12345') await hook.call(body);
    const [first] = await hook.reach('succeeded', 'succeeded', 'queued', 'queued', 'queued');
    await gateway.db.query("update runs set claimed_at = now() - interval '61 minutes' where id = $1", [first.id]);
    await hook.reach('succeeded', 'succeeded', 'succeeded', 'queued', 'queued');
    await hook.patch({ paused: true, limits: { perHour: 10 } });
    await runOn({ http: echo.url }, 'succeeded');
    await hook.reach('succeeded', 'succeeded', 'succeeded', 'queued', 'queued');
    await hook.patch({ paused: false });
    await hook.reach(...Array(5).fill('succeeded'));
  });

  it('waits for a worker that knows its agent, and never passes for unsent once it was sent', async () => {
    const { agents } = await installation();
    const agent = addAgent({ http: echo.url });
    const hook = await gateway.create({ agent });
    delete agents[agent];
    for (const body of '123') await hook.call(body);
    await eventually(async () => assert.ok((await hook.runs()).every(({ attempts }) => attempts > 1)));
    const [first, second] = await hook.runs();
    const age = (run, column) =>
      eventually(async () => {
        const sql = `update runs set ${column} = now() - interval '1 hour' where id = $1 and holder is null`;
        assert.equal((await gateway.db.query(sql, [run.id])).rowCount, 1);
      });
    await Promise.all([age(first, 'started_at'), age(second, 'sent_at')]);
    const codes = (await hook.reach('failed', 'failed', 'running')).map(({ error }) => error?.code);
    assert.deepEqual(codes, ['unknown-agent', 'outcome-unknown', undefined]);
    agents[agent] = { http: echo.url };
    await hook.reach('failed', 'failed', 'succeeded');
  });

  describe('on an http agent', () => {
    it('is tried again only when it is known not to have started', async () => {
      const down = await httpAgent();
      down.close();
      const hook = await start({ http: down.url });
      await eventually(async () => assert.ok((await hook.runs())[0].attempts > 1));
      const back = await httpAgent(() => 'back', Number(new URL(down.url).port));
      assert.deepEqual([(await hook.reach('succeeded'))[0].result, back.received.length], ['back', 1]);

      for (const [answer, code] of [
        [(_, response) => void response.destroy(), 'outcome-unknown'],
        [(_, response) => void response.writeHead(500).end('broke'), 'agent-failed'],
        [(_, response) => void response.writeHead(429).end(), 'agent-unreachable'],
      ]) {
        const agent = await httpAgent(answer);
        const { error } = await runOn(
          { http: agent.url, retrySeconds: code === 'agent-unreachable' ? 0 : 60 },
          'failed',
        );
        assert.deepEqual([error.code, agent.received.length], [code, 1]);
      }
    });

    it('has a timeout and bounded output', async () => {
      const [silent, wordy] = [await httpAgent(() => {}), await httpAgent(() => '\0éééé')];
      assert.equal((await runOn({ http: silent.url, timeoutSeconds: 0.1 }, 'failed')).error.code, 'agent-timeout');
      const run = await runOn({ http: wordy.url, maxOutputBytes: 4 }, 'succeeded');
      assert.deepEqual([run.result, run.resultTruncated], ['\0é', true]);
    });

    it('can be cancelled from Temporal', async () => {
      const silent = await httpAgent(() => {});
      const hook = await start({ http: silent.url });
      await eventually(() => assert.equal(silent.received.length, 1));
      await gateway.temporal.workflow.getHandle((await hook.runs())[0].workflowId).cancel();
      await hook.reach('cancelled');
    });
  });

  describe('on a command', () => {
    it('gives it the task, and only the variables that it is meant to have', async () => {
      Object.assign(process.env, { SAMPLE_PRIVATE: 'x', SAMPLE_PASSED: 'y' });
      const script = 'console.log(JSON.stringify([fs.readFileSync(0, "utf8"), process.env, process.argv[1]]))';
      const config = { command: [...node(script), '$HOME; x'], passEnv: ['SAMPLE_PASSED'], env: { SAMPLE_SET: 'z' } };
      const [task, env, argument] = JSON.parse((await runOn(config, 'succeeded')).result);
      assert.deepEqual([bodyOf(task), argument], ['body', '$HOME; x']);
      assert.deepEqual([env.SAMPLE_PRIVATE, env.SAMPLE_PASSED, env.SAMPLE_SET], [undefined, 'y', 'z']);
    });

    it('runs the scripted example', async () => {
      const command = [process.execPath, join(packageRoot, 'dist/examples/agents/scripted.js')];
      assert.match((await runOn({ command }, 'succeeded')).result, /^Scripted agent.*starting: body\n$/s);
    });

    it('says how it failed', async () => {
      const failing = await runOn({ command: node('console.error("no luck"); process.exit(3)') }, 'failed');
      assert.match(failing.error.message, /exited with status 3: no luck$/);
      await assert.rejects(gateway.temporal.workflow.getHandle(failing.workflowId).result(), {
        name: 'WorkflowFailedError',
      });
      assert.match((await runOn({ command: ['./no-such-program'] }, 'failed')).error.message, /ENOENT/);
    });

    it('ends it, and what it started, when cancelled', async () => {
      const cwd = scratchDir();
      const hook = await start({ command: ['sh', '-c', 'sleep 60 & echo $! > pid; wait'], cwd, sandbox: false });
      const pid = await eventually(() => /\d+/.exec(readFileSync(join(cwd, 'pid'), 'utf8'))[0]);
      await cancel(hook, (await hook.runs())[0]);
      await hook.reach('cancelled');
      await eventually(() => assert.throws(() => process.kill(Number(pid), 0)));
    });
  });

  describe('on an A2A agent', () => {
    it('is followed to its end, in 1.0 and 0.3', async () => {
      const current = await sdkAgent((text) => `got ${bodyOf(text)}`);
      assert.equal((await runOn({ a2a: current.url }, 'succeeded')).result, 'got body');
      const old = await legacyAgent(({ method }) =>
        legacyTask(method === 'message/send' ? 'working' : 'input-required'),
      );
      assert.match((await runOn({ a2a: old.url }, 'failed')).error.message, /input-required/);
    });

    it('is not sent again when its answer is lost', async () => {
      const lossy = await legacyAgent((_, response) => void response.destroy());
      assert.equal((await runOn({ a2a: lossy.url }, 'failed')).error.code, 'outcome-unknown');
      assert.equal(lossy.calls.filter(({ method }) => method === 'message/send').length, 1);
    });

    it('cancels the task when it is cancelled', async () => {
      const agent = await sdkAgent(() => gate().opened);
      const hook = await start({ a2a: agent.url });
      await eventually(() => assert.equal(agent.received.length, 1));
      await cancel(hook, (await hook.runs())[0]);
      await hook.reach('cancelled');
      assert.equal(agent.cancelled.length, 1);
    });
  });

  it('with an env works in a rollout of its own, and fails unless that settles as valid', async () => {
    const report = {
      valid: true,
      problems: [],
      triggers: [],
      sites: { shop: { state_diff: { orders: { added: [] } } } },
    };
    envs.createRollout = async (env, key) => ({
      id: `${env}-${key}`,
      url: `/envs/${key}`,
      sites: { shop: `/${key}/shop` },
      domains: {},
      shared: ['shop'],
    });
    envs.settle = async (id) => ({ ...report, problems: [id] });
    const run = await runOn({ http: echo.url }, 'succeeded', { env: 'shop' });
    assert.deepEqual(run.result, { ...report, problems: [`shop-${run.id}`], shared: ['shop'], agentResult: 'done' });
    assert.equal(run.rolloutId, `shop-${run.id}`);
    assert.ok(echo.received.find(({ runId }) => runId === run.id).task.includes(`- shop: /${run.id}/shop`));

    const resets = [];
    envs.reset = async (id) => resets.push([id, busy.received.length]);
    const busy = await httpAgent((_, response) =>
      busy.received.length > 1 ? 'done' : void response.writeHead(429).end(),
    );
    const retried = await runOn({ http: busy.url }, 'succeeded', { env: 'shop' });
    assert.deepEqual(resets, [[`shop-${retried.id}`, 1]]);

    report.valid = false;
    const invalid = await runOn({ http: echo.url }, 'failed', { env: 'shop' });
    assert.deepEqual([invalid.error.code, invalid.result.valid], ['rollout-invalid', false]);
  });
});
