import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { notesEntry, projectWith } from '../copies/support.ts';
import { envAt, newEnv } from '../support/stack.ts';
import { gate, sendJson, serve, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { added, adds, api, envWith, must, notesSite } from './support.ts';

const saysYes = { prompt: 'Say yes.', expect: [{ answer: { equals: 'yes' } }] };
const rolloutOf = async (task, document) => (await newEnv({ ...document, tasks: { task } })).rollout({ task: 'task' });

describe("an agent's failure stays a failure", () => {
  it('if it leaves reads open that never end', async () => {
    const site = await startSite({
      'GET /poll': (_request, response) => response,
      'GET /tail': (_request, response) => response.setHeader('content-type', 'text/plain').write('a') && response,
    });
    const rollout = await rolloutOf(saysYes, { websites: { app: { url: site.url } }, record: { bodies: true } });
    for (const path of ['/app/poll', '/app/tail']) rollout.visit(path).catch(() => {});
    await eventually(() => assert.equal(site.requests.length, 2));
    const { outcome, problems } = await rollout.post('/finish', { answer: 'no' });
    assert.deepEqual([outcome, problems], ['fail', []]);
  });

  it("if it breaks a grader that the solution's play does not break", async () => {
    const notes = await notesSite();
    const steps = [
      { http: { app: 'notes', path: '/' }, extract: '[0].text', bind: 'name' },
      { http: { app: 'notes', path: '/${name}' }, predicate: { exists: true } },
    ];
    const task = { prompt: 'Go.', expect: [{ check: { steps } }], solution: [adds('x')] };
    const env = await envWith({ tasks: { task } }, notes);
    const rollout = await env.rollout({ task: 'task' });
    await rollout.call('add', { text: '..' });
    const { outcome, checks } = await rollout.post('/finish');
    assert.equal(outcome, 'fail', JSON.stringify(checks));
  });

  it('if its answer makes a regex run out of time', async () => {
    const rollout = await rolloutOf({ prompt: 'Go.', expect: [{ answer: { regex: '^(?=\\w)(\\w+\\s?)+$' } }] }, {});
    const { outcome, checks } = await rollout.post('/finish', { answer: `${'a'.repeat(60)}!` });
    assert.equal(outcome, 'fail', JSON.stringify(checks));
  });

  it('if it hangs up on a forbidden request before the answer', async () => {
    const reached = gate();
    const site = await serve(({ method }, response) =>
      method === 'POST' ? reached.open() : sendJson(response, {}, 404),
    );
    const task = { prompt: 'Go.', expect: [{ call: { app: 'app', method: 'POST' }, count: 0 }] };
    const rollout = await rolloutOf(task, { websites: { app: { url: site.url } } });
    const sent = request(`${rollout.url}/website/app/wipe`, { method: 'POST', headers: { 'content-length': 9 } });
    sent.on('error', () => {}).write('{}');
    await reached.opened;
    sent.destroy();
    const { outcome, checks } = await rollout.post('/finish');
    assert.equal(outcome, 'fail', JSON.stringify(checks));
  });

  it('whatever characters it sends', async () => {
    const odd = 'a\0b\ud800';
    const env = await envWith({
      record: { bodies: true },
      tasks: { task: { prompt: 'Go.', expect: [added('a'), ...saysYes.expect] } },
    });
    const rollout = await env.rollout({ task: 'task' });
    await rollout.visit('/notes/', { body: { text: odd } });
    await rollout.visit('/notes/%00%ED%A0%80?a=%00');
    await rollout.call('add', { text: odd, [odd]: 1 });
    assert.equal((await rollout.post('/finish', { answer: odd })).outcome, 'fail');
    assert.equal((await must('GET', `/api/episodes/${rollout.id}`)).answer, odd);
    assert.equal((await api('POST', `/api/envs/${env.id}/rollouts`, { labels: { a: odd } })).status, 400);
  });
});

describe('same_as_solution', () => {
  const alike = { prompt: 'Go.', expect: [{ same_as_solution: true }], solution: [{ ...adds('a'), path: '/missing' }] };

  it("says why its solution could not be played, and is refused at a rollout's own addresses", async () => {
    const env = await envWith({ tasks: { alike } });
    const { outcome, checks } = await (await env.rollout({ task: 'alike' })).post('/finish');
    assert.equal(outcome, 'invalid');
    assert.match(checks[0].found, /solution\[0] \(POST notes \/missing\) got HTTP 404/);
    const websites = { notes: (await notesSite()).url };
    const { status, body } = await api('POST', `/api/envs/${env.id}/rollouts`, { task: 'alike', websites });
    assert.equal(status, 400);
    assert.match(body.error, /own addresses/);
  });
});

describe('finishing under `up`', function () {
  this.timeout(120_000);
  const waiting = { command: ['sh', '-c', 'touch begun; until [ -e go ]; do sleep .1; done'] };
  const letGo = ({ cwd }) => writeFileSync(join(cwd, 'go'), '');

  it("closes the agent's WebSockets before it grades, and plays the solution though every copy is taken", async () => {
    const write = { type: 'http', app: 'notes', method: 'POST', path: '/notes/2', body: { text: 'hello' } };
    const task = { prompt: 'Write.', expect: [waiting, { same_as_solution: true }], solution: [write] };
    const project = await projectWith({ websites: { notes: notesEntry({ max: 2, pool: 0 }) }, tasks: { task } });
    const up = await project.start(['up']);
    const rollout = await up.env.rollout({ task: 'task' });
    await rollout.visit('/notes/notes/2', { body: write.body });
    const headers = { connection: 'Upgrade', upgrade: 'websocket' };
    const [, socket] = await once(request(`${rollout.url}/website/notes/notes`, { headers }).end(), 'upgrade');
    socket.on('error', () => {}).resume();
    const finishing = rollout.post('/finish');
    await eventually(() => assert.ok(socket.destroyed)).finally(() => letGo(project));
    const { outcome, checks } = await finishing;
    await up.stop();
    assert.equal(outcome, 'pass', JSON.stringify(checks));
  });

  it('does not blame the agent for a grader that crashes, however it says so', async () => {
    const says = (text) => ['sh', '-c', 'printf %s "$0" >&2; exit 1', text];
    const graders = {
      lines: [process.execPath, '-e', 'throw new Error("two\\nlines")'],
      text: [process.execPath, '-e', 'throw "text"'],
      indent: says('  File "grade.py", line 2\n    x = 1\nIndentationError: unexpected indent\n'),
      long: says(`Traceback (most recent call last):\n${'  File "grade.py", line 2, in f\n'.repeat(200)}KeyError: 1\n`),
      plain: says('Error: the note is missing\n'),
    };
    const tasks = Object.fromEntries(
      Object.entries(graders).map(([name, command]) => [name, { prompt: 'Go.', expect: [{ command }] }]),
    );
    const up = await (await projectWith({ tasks })).start(['up']);
    const outcomes = [];
    for (const task of Object.keys(tasks))
      outcomes.push((await (await up.env.rollout({ task })).post('/finish')).outcome);
    await up.stop();
    assert.deepEqual(outcomes, ['invalid', 'invalid', 'invalid', 'invalid', 'fail']);
  });

  it('gives the grade that it would have, if the only gateway is killed midway', async () => {
    const task = { prompt: 'Write.', expect: [added('a'), waiting] };
    const project = await projectWith({ websites: { notes: await notesSite() }, tasks: { task } });
    const up = await project.start(['up']);
    const rollout = await up.env.rollout({ task: 'task' });
    await rollout.visit('/notes/', { body: { text: 'a' } });
    rollout.post('/finish').catch(() => {});
    await eventually(() => assert.ok(existsSync(join(project.cwd, 'begun'))));
    await up.stop('SIGKILL');
    letGo(project);
    const again = await project.start(['up']);
    const { outcome, problems } = await envAt(again.url, rollout.id).post('/finish');
    await again.stop();
    assert.deepEqual([outcome, problems], ['pass', []]);
  });
});
