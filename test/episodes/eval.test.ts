import assert from 'node:assert/strict';
import fc from 'fast-check';
import { Stagecue } from '../../client/index.ts';
import { statisticsOf } from '../../webhooks/evaluations/statistics.ts';
import { legacyAgent, legacyTask } from '../activities/a2a-agents.ts';
import { folderWith } from '../cli/support.ts';
import { unusedPort } from '../support/ports.ts';
import { launch, MAIN, stagecue, start, variablesFor } from '../support/processes.ts';
import { freshAddresses } from '../support/services.ts';
import { send, TOKEN } from '../support/stack.ts';
import { eventually } from '../support/wait.ts';
import { httpAgent } from '../webhooks/installation.ts';
import { added, notesSite } from './support.ts';

describe("an evaluation's statistics", () => {
  const STATES = { '+': 'pass', x: 'fail', '?': 'invalid', '.': 'queued' };
  const of = (...tasks) =>
    statisticsOf(
      tasks.flatMap((marks, task) =>
        [...marks].map((mark) => ({ task: `t${task}`, state: STATES[mark], findings: null })),
      ),
    );
  const rounded = (value) => Number(value.toFixed(4));
  const intervalOf = (...tasks) => Object.values(of(...tasks).interval).map(rounded);

  it('give pass^k as C(passed, k) / C(valid, k), over the tasks with k valid attempts', () => {
    const { passRate, passHatK } = of('+++x', '+x??', '????', '++++');
    assert.equal(passRate, (3 / 4 + 1 / 2 + 1) / 3);
    // k = 2: (3/6 + 0 + 1) / 3. k = 3: (1/4 + 1) / 2. k = 4: (0 + 1) / 2.
    assert.deepEqual(
      passHatK.map(({ k, value, tasks }) => [k, rounded(value), tasks]),
      [
        [1, 0.75, 3],
        [2, 0.5, 3],
        [3, 0.625, 2],
        [4, 0.5, 2],
      ],
    );
  });

  it("give Wilson's interval, which repeats of the same result do not narrow", () => {
    assert.deepEqual(intervalOf(...'++++++++xx'), [0.4902, 0.9433]);
    assert.deepEqual(intervalOf(...[...'++++++++xx'].map((mark) => mark.repeat(50))), [0.4902, 0.9433]);
    assert.deepEqual(intervalOf('++++++++xx'), [0.4902, 0.9433]);
    assert.deepEqual(intervalOf(...Array(10).fill('+++')), [0.7225, 1]);
    // Rates 3/4, 1/4, 3/4, 1/4: the mean's variance is 1/48, so they are worth (1/4) / (1/48) = 12 attempts. 6 of 12.
    assert.deepEqual(intervalOf('+++x', '+xxx', '+++x', '+xxx'), [0.2538, 0.7462]);
  });

  it('are the same with or without the invalid attempts, and keep the rate within its interval', () => {
    assert.deepEqual(of('??', '.'), { passRate: null, interval: null, passHatK: [], metrics: [], failedChecks: [] });
    const marks = fc.stringMatching(/^[+x?]{0,6}[+x]$/);
    const property = fc.property(fc.array(marks, { minLength: 1 }), (tasks) => {
      const { passRate, interval } = of(...tasks);
      assert.deepEqual(of(...tasks), of(...tasks.map((task) => task.replaceAll('?', ''))));
      assert.ok(interval.low >= 0 && interval.low <= passRate && passRate <= interval.high && interval.high <= 1);
    });
    fc.assert(property, { seed: 14 });
  });
});

describe('running agents on tasks', function () {
  this.timeout(180_000);
  // It breaks if the answer says so, and also with no answer: one that only the agent breaks would give a failure.
  const GRADER = `process.exit((JSON.parse(require('node:fs').readFileSync(0, 'utf8')).answer || 'break') === 'break' ? 2 : 0)`;
  let up, cue, agent, behave, options;
  const cli = (...args) => stagecue(args, options);
  const write = async ({ task }, text = /Write (\w+)/.exec(task)[1]) => {
    await send(/^- notes: (\S+)/m.exec(task)[1], { body: { text } });
    return 'done';
  };
  const evaluate = async (body) => cue.waitForEvaluation((await cue.createEvaluation({ agent: 'own', ...body })).id);
  const episodesOf = async ({ id }) =>
    (await cue.call('listEpisodes', { query: { label: `evaluation=${id}` } })).episodes;

  before(async () => {
    agent = await httpAgent((call, response) => behave(call, response));
    const task = (text) => ({
      prompt: `Write ${text}.`,
      expect: [added(text), { answer: { equals: 'done' }, metric: 'said_done' }],
    });
    const config = {
      websites: { notes: await notesSite() },
      tasks: {
        a: task('a'),
        b: { ...task('${params.text}'), params: { text: 'b' }, variants: [{}, { text: 'c' }] },
        graded: { prompt: 'Write it.', expect: [{ command: [process.execPath, '-e', GRADER] }] },
      },
      agents: {
        own: { http: agent.url },
        a2a: { a2a: (await legacyAgent(() => behave())).url },
        slow: { http: agent.url, timeoutSeconds: 0.5 },
        crashes: { command: [process.execPath, '-e', 'process.exit(1)'], sandbox: false },
        missing: { command: ['./no-such-program'], sandbox: false },
        absent: { http: `http://127.0.0.1:${await unusedPort()}`, retrySeconds: 0 },
      },
      automations: { configured: { agent: 'own', env: 'default', task: 'a', trigger: { type: 'webhook' } } },
    };
    const env = {
      ...variablesFor(await freshAddresses()),
      STAGECUE_TOKEN: TOKEN,
      STAGECUE_PORT: String(await unusedPort()),
    };
    options = { cwd: folderWith({ 'stagecue.yaml': JSON.stringify(config) }), env };
    up = await start(['up'], options);
    cue = new Stagecue({ url: up.url, token: TOKEN });
  });
  after(() => up.stop());

  it("gives a webhook the grade of its automation's task", async () => {
    const settings = {
      name: 'ci',
      agent: 'own',
      env: 'default',
      task: 'b/1',
      trigger: { type: 'webhook' },
      shareResult: true,
    };
    const { automation, webhookSecret } = await cue.createAutomation(settings);
    const headers = { authorization: `Bearer ${webhookSecret}` };
    const gradeOf = async (text) => {
      behave = (call) => write(call, text);
      const location = (await send(automation.webhookUrl, { body: 'go', headers })).headers.get('location');
      const { status, result } = (await send(`${up.url}${location}?wait=60`, { headers })).body.run;
      return [status, result.outcome, result.reward, result.agentResult, result.metrics];
    };
    assert.deepEqual(await gradeOf('c'), ['succeeded', 'pass', 1, 'done', { said_done: true }]);
    assert.deepEqual(await gradeOf('wrong'), ['succeeded', 'fail', 0, 'done', { said_done: true }]);
    assert.match(agent.received.at(-1).task, /^Write c\.\n\nWork in .*<webhook-body>\ngo\n/s);

    await assert.rejects(cue.createAutomation({ ...settings, task: 'b' }), /task: has variants.*'b\/0'/);
    await assert.rejects(cue.createAutomation({ ...settings, task: 'grade' }), /no task 'grade'.*'graded'/);
    await assert.rejects(cue.createAutomation({ ...settings, env: undefined }), /env is required with a task/);
    await assert.rejects(cue.automation(automation.id).update({ task: null }), /prompt is required/);
  });

  it('prints the results, and exits by the threshold', async () => {
    behave = (call) => write(call, call.task.startsWith('Write c') ? 'wrong' : undefined);
    const args = ['eval', 'a', 'b', '--agent', 'own', '--attempts', '2', '--key', 'build-1'];
    const { code, stdout, stderr } = await cli(...args, '--min-pass-rate', '0.7');
    assert.equal(code, 3, stdout + stderr);
    assert.match(stderr, /6 of 6: 4 passed, 2 failed, 0 invalid/);
    assert.match(stdout, /^a +\+\+\nb\/0 +\+\+\nb\/1 +xx$/m);
    assert.match(stdout, /pass rate +66.7% \(95% interval 20.8% to 93.9%\)\npass\^2 +66.7%/);
    assert.match(stdout, /said_done +100.0% +6 of 6\n\nCommonest failed checks:\n +2 +b\/1 /);

    const calls = agent.received.length;
    const again = await cli(...args, '--min-pass-rate', '0.6', '--json');
    assert.deepEqual(
      [again.code, JSON.parse(again.stdout).evaluation.counts.pass, agent.received.length],
      [0, 4, calls],
    );
    assert.deepEqual(
      (await cue.call('listAutomations')).automations.map(({ name }) => name),
      ['ci', 'configured'],
    );
    await assert.rejects(evaluate({ tasks: ['b/2'] }), /'b' has the variants b\/0 to b\/1/);
    await assert.rejects(evaluate({ agent: 'owm' }), /did you mean 'own'/);
  });

  const thenAnswers = (status) => async (call, response) => {
    await write(call);
    response.writeHead(status).end();
  };
  for (const [name, agentName, behaviour, wanted] of [
    ['exits with an error', 'crashes', null, ['fail', 'agent-failed', 0]],
    ['times out', 'slow', () => {}, ['fail', 'agent-timeout', 0]],
    ['drops the connection', 'own', (_, response) => void response.destroy(), ['fail', 'outcome-unknown', 0]],
    ['crashes after the work', 'own', thenAnswers(500), ['pass', 'agent-failed', 0]],
    ['refuses after the work', 'own', thenAnswers(400), ['pass', 'agent-failed', 0]],
    ['turns the task down', 'own', (_, response) => void response.writeHead(401).end(), ['invalid', 'agent-failed', 1]],
    ['fails its A2A task', 'a2a', () => legacyTask('failed'), ['fail', 'agent-failed', 0]],
    ['rejects its A2A task', 'a2a', () => legacyTask('rejected'), ['invalid', 'agent-failed', 1]],
    ['asks for A2A credentials', 'a2a', () => legacyTask('auth-required'), ['invalid', 'agent-failed', 1]],
    ['cannot be started', 'missing', null, ['invalid', 'agent-failed', 1]],
    ['cannot be reached', 'absent', null, ['invalid', 'agent-unreachable', 1]],
  ] as any) {
    it(`counts an agent that ${name} as ${wanted[0]}`, async () => {
      behave = behaviour;
      const [{ state, error, retried, episodeId }] = (await evaluate({ agent: agentName, tasks: ['a'], retries: 1 }))
        .tasks[0].attempts;
      assert.deepEqual([state, error.code, retried], wanted);
      assert.equal(episodeId === null, state === 'invalid');
      assert.deepEqual(await cue.env().rollouts(), []);
    });
  }

  it('retries an invalid episode a bounded number of times, and never counts it as a failure', async () => {
    // One at a time: attempts 1 and 2, their first retries, and attempt 2's last.
    const answers = ['break', 'break', 'fine', 'break', 'break'];
    behave = () => answers.shift();
    const { evaluation, statistics, tasks } = await evaluate({ tasks: ['graded'], attempts: 2, concurrency: 1 });
    assert.deepEqual(
      tasks[0].attempts.map(({ state, retried }) => [state, retried]),
      [
        ['pass', 1],
        ['invalid', 2],
      ],
    );
    assert.deepEqual([statistics.passRate, statistics.failedChecks, evaluation.retried], [1, [], 3]);
    assert.deepEqual(
      (await episodesOf(evaluation))
        .map(({ labels, outcome }) => `${labels.attempt}.${labels.retry} ${outcome}`)
        .sort(),
      ['1.0 invalid', '1.1 pass', '2.0 invalid', '2.1 invalid', '2.2 invalid'],
    );
    assert.equal((await cli('evaluation', 'wait')).code, 4);
    assert.equal((await cli('evaluation', 'wait', '--max-invalid', '1')).code, 0);
  });

  it('goes on after Ctrl-C, until it is cancelled', async () => {
    behave = () => {};
    const calls = agent.received.length;
    const command = launch(
      [process.execPath, MAIN, 'eval', '--agent', 'own', '--attempts', '30', '--concurrency', '2'],
      options,
    );
    const [, id] = await command.says(/Evaluation (\S+)/);
    await command.stop();
    await eventually(() => assert.equal(agent.received.length, calls + 2));
    assert.equal((await cli('evaluation', 'cancel', id)).code, 0);
    const { status, counts, retried } = (await cue.waitForEvaluation(id)).evaluation;
    assert.deepEqual([status, counts.cancelled, retried], ['cancelled', 120, 0]);
    assert.deepEqual(await cue.env().rollouts(), []);
  });

  it('counts each attempt once when `up` is killed midway', async () => {
    const calls = agent.received.length;
    behave = async (call) => {
      const isHeld = agent.received.length > calls + 3;
      await write(call);
      return isHeld ? undefined : 'done';
    };
    const args = ['eval', 'a', 'b', '--agent', 'own', '--attempts', '3', '--concurrency', '2', '--json'];
    const command = launch([process.execPath, MAIN, ...args], options);
    await eventually(() => assert.equal(agent.received.length, calls + 5), 60_000);
    await command.says(/3 of 9/);
    await up.stop('SIGKILL');
    await command.says(/to come back/);
    behave = (call) => write(call);
    up = await start(['up'], options);

    assert.equal(await command.exited, 0, command.stderr);
    const { evaluation, tasks } = JSON.parse(command.stdout);
    assert.deepEqual(evaluation.counts, { queued: 0, running: 0, pass: 9, fail: 0, invalid: 0, cancelled: 0 });
    assert.ok(evaluation.retried >= 2);
    const runs = agent.received.slice(calls).map(({ runId }) => runId);
    assert.equal(new Set(runs).size, runs.length);
    const counted = tasks.flatMap(({ task, attempts }) =>
      attempts.map((each) => `${task} ${each.attempt} ${each.episodeId}`),
    );
    const graded = (await episodesOf(evaluation)).filter(({ reward }) => reward !== null);
    assert.deepEqual(graded.map(({ task, labels, id }) => `${task} ${labels.attempt} ${id}`).sort(), counted.sort());
  });
});
