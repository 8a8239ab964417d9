// The last release makes a data folder, and this version carries on with it. See docs/reliability.md.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { paste, ROOT } from '../cli/support.ts';
import { asOperator, envAt, TOKEN } from '../support/stack.ts';
import { startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { newProject, onPage } from './project.ts';
import { buildRelease, pathWithoutPostgres } from './release.ts';

const release = buildRelease();

/** `now` without the keys that `before` lacks: a later version may say more, but nothing else. */
function inShapeOf(before, now) {
  if (!before || !now || typeof before !== 'object' || typeof now !== 'object') return now;
  if (Array.isArray(now)) return now.map((item, at) => inShapeOf(before[at], item));
  return Object.fromEntries(Object.keys(before).map((key) => [key, inShapeOf(before[key], now[key])]));
}
const assertKeeps = (now, before) => assert.deepEqual(inShapeOf(before, now), before);

/** An env or rollout, played as its agent. `name` is that of its document. */
function played(env, name) {
  const isRollout = env.id !== name;
  // An env that has rollouts takes only callers with the token.
  const headers = isRollout ? {} : { authorization: `Bearer ${TOKEN}` };
  async function request(method, path, body?) {
    const answer = await env.visit(`/board/api${path}`, { method, body, headers });
    assert.equal(answer.status, 200, JSON.stringify(answer.body));
    return answer.body;
  }
  async function settle() {
    const report = await env.settle();
    assert.equal(report.valid, report.problems.length === 0);
    // The envs here that are not rollouts do write to one store.
    return { ...report, problems: report.problems.filter(({ kind }) => isRollout || kind !== 'site_shared') };
  }
  const notes = async () => (await env.get('/svc/board/api/notes')).notes;
  return {
    ...env,
    request,
    settle,
    notes,
    async open(...pages) {
      for (const page of pages) await request('GET', `/pages/${page}`);
    },
    write: (text) => request('POST', '/notes', { text: `${name} ${text}` }),
    newRollout: async () => played(await env.rollout(), name),
    /** Each fire must be in the log, and have landed on the site, exactly this often. */
    async assertFires(wanted) {
      const { problems, triggers } = await settle();
      assert.deepEqual(problems, []);
      const texts = (await notes()).map(({ text }) => text);
      const events = await env.events();
      const seen = triggers.map(({ id }) => {
        const label = id in wanted ? id : 'unnamed';
        const logged = events.filter(({ kind, trigger_id }) => kind === 'fired' && trigger_id === id).length;
        return [label, { logged, landed: texts.filter((text) => text === `${name}: ${label}`).length }];
      });
      const expected = Object.entries(wanted).map(([label, count]) => [label, { logged: count, landed: count }]);
      assert.deepEqual(seen.sort(), expected.sort());
    },
    async snapshot() {
      const { problems, sites } = await settle();
      const { triggers, events } = await env.state();
      // Reading the notes is itself recorded.
      const trajectory = (await env.trajectory()).filter(({ route }) => route !== 'svc');
      return {
        exact: {
          notes: await notes(),
          diff: sites.board.state_diff,
          time: (await env.get('/clock/time')).virtual_time,
        },
        extensible: { problems, sites, triggers, events, trajectory },
      };
    },
  };
}

const NO_FIRES = { once: 0, armed: 0, each: 0, reached: 0, awaited: 0, hourly: 0, delayed: 0, unnamed: 0 };
const FIRST_HALF = { ...NO_FIRES, once: 1, each: 2, reached: 1, hourly: 1, unnamed: 1 };
const WHOLE = { once: 1, armed: 1, each: 3, reached: 1, awaited: 1, hourly: 2, delayed: 1, unnamed: 1 };

/** Leaves a one-shot and a state trigger armed, a mark pending, and a fire in its delay. */
async function playFirstHalf(env) {
  await env.open('once', 'each', 'each', 'unnamed');
  await env.write('first');
  await env.reaches('reached', { status: 'fired' });
  await env.put('/clock/advance', { by: 'PT1H' });
  await env.reaches('hourly', { fire_count: 1 });
  await env.open('delayed');
  await env.assertFires(FIRST_HALF);
  assert.equal((await env.kinds('delayed')).at(-1), 'delayed');
}

/** Provokes what has fired again, and brings about all that was pending. */
async function playSecondHalf(env) {
  await env.open('once', 'unnamed', 'delayed');
  await env.write('first');
  await env.assertFires(FIRST_HALF);
  await env.open('armed', 'each');
  await env.write('second');
  await env.reaches('awaited', { status: 'fired' });
  await env.put('/clock/advance', { by: 'PT5H' });
  await env.reaches('hourly', { fire_count: 2 });
  await env.reaches('delayed', { status: 'fired' });
  await env.assertFires(WHOLE);
}

for (const [database, signal] of [
  ['postgres', 'SIGINT'],
  ['pglite', 'SIGKILL'],
]) {
  describe(`a data folder that the release left on ${database}, at ${signal},`, () => {
    const envs: any = {};
    const left: any = { envs: {}, startingNotes: {} };
    let project;
    let agent;
    let up;
    let waiting;

    const api = async (path) => (await asOperator(`${project.url}/api${path}`, 'GET')).body;
    async function runs() {
      const { automations } = await api('/automations');
      return (await api(`/automations/${automations[0].id}/runs`)).runs;
    }
    const runsReach = (wanted) =>
      eventually(async () => assert.equal((await runs()).map(({ status }) => status).join(), wanted));

    async function playEnvs() {
      for (const name of ['default', 'second']) envs[name] = played(envAt(project.url, name), name);
      await envs.second.declare(project.secondEnv);
      const parts = [{ kind: 'data', data: { notes: [{ id: 10, text: 'loaded' }] } }];
      await envs.second.post('/svc/board/agentenv', { jsonrpc: '2.0', id: 1, method: 'data/add', params: { parts } });
      for (const name of ['default', 'second']) {
        const rollout = await envs[name].newRollout();
        envs[`a rollout of ${name}`] = rollout;
        left.startingNotes[name] = await rollout.notes();
        await rollout.request('PUT', '/notes/1', { text: 'edited' });
        await rollout.request('DELETE', '/notes/2');
      }
      assert.equal(left.startingNotes.second.at(-1).text, 'loaded');
      for (const env of Object.values(envs)) await playFirstHalf(env);
    }

    async function recordProblem() {
      const broken = played(envAt(project.url, 'broken'), 'broken');
      const actions = [{ type: 'http', app: 'board', method: 'POST', path: '/api/nowhere' }];
      await broken.declare({ ...project.secondEnv, triggers: [{ id: 'fails', when: onPage('fails'), actions }] });
      await broken.open('fails');
      assert.equal((await broken.settle()).problems.map(({ kind }) => kind).join(), 'action_failed');
      return broken;
    }

    /** With no clock, the delay is in real time, and ends during or after the upgrade. */
    async function beginRealDelay() {
      waiting = played(envAt(project.url, 'waiting'), 'waiting');
      const actions = [{ type: 'notify', channel: 'news', text: 'late', delay: 'PT8S' }];
      await waiting.declare({
        websites: { board: project.site },
        triggers: [{ id: 'late', when: onPage('late'), actions }],
      });
      await waiting.open('late');
    }

    before(async () => {
      agent = await startSite();
      project = await newProject(`${agent.url}/task`, database === 'pglite' ? { PATH: pathWithoutPostgres() } : {});
      up = await project.up(release);
      assert.ok(existsSync(join(project.cwd, '.stagecue', database)));
      await playEnvs();
      left.all = { ...envs, broken: await recordProblem() };
      await paste(up, 'Automation triage');
      await runsReach('succeeded');
      left.runs = await runs();
      left.printed = up.printed;
      for (const [name, env] of Object.entries<any>(left.all)) left.envs[name] = await env.snapshot();
      const authors = left.envs['a rollout of second'].extensible.sites.board.changed_by.notes.flatMap(({ by }) => by);
      assert.deepEqual(new Set(authors), new Set(['agent', 'world']));
      await beginRealDelay();
      // A gateway that is killed rightly marks the envs that it has served since they last settled.
      for (const env of [waiting, ...Object.values(left.all)]) await env.settle();
      assert.equal(await up.stop(signal), signal === 'SIGKILL' ? signal : 0);
      up = await project.up(ROOT);
    });
    after(() => up?.stop());

    async function assertAsItWas() {
      for (const [name, env] of Object.entries<any>(left.all)) {
        const { exact, extensible } = await env.snapshot();
        assert.deepEqual({ [name]: exact }, { [name]: left.envs[name].exact });
        assertKeeps({ [name]: extensible }, { [name]: left.envs[name].extensible });
      }
    }

    it('opens with the logs, rows, diffs and problems of each env and rollout', assertAsItWas);

    it('ends a delay in real time once', async () => {
      await waiting.reaches('late', { status: 'fired' });
      assert.equal((await waiting.post('/notifications/take', {})).items.length, 1);
    });

    it('arms nothing again when an env is saved unchanged', async () => {
      await envs.second.declare(project.secondEnv);
      await assertAsItWas();
    });

    it('fires what was pending once, and nothing twice', async () => {
      for (const env of Object.values(envs)) await playSecondHalf(env);
    });

    it("keeps an automation's run, address and secret", async () => {
      assertKeeps(await runs(), left.runs);
      await paste({ cwd: project.cwd, printed: left.printed }, 'Automation triage');
      await runsReach('succeeded,succeeded');
      assert.equal(agent.at('/task').length, 2);
    });

    async function assertPlaysFromStart(env, name) {
      assert.deepEqual(await env.notes(), left.startingNotes[name]);
      await env.assertFires(NO_FIRES);
      await playFirstHalf(env);
    }

    it('makes new rollouts, which start from the same data', async () => {
      for (const name of ['default', 'second']) await assertPlaysFromStart(await envs[name].newRollout(), name);
    });

    it('resets a rollout and each env', async () => {
      for (const [key, name] of [
        ['a rollout of second', 'second'],
        ['second', 'second'],
        ['default', 'default'],
      ]) {
        await envs[key].post('/reset');
        await assertPlaysFromStart(envs[key], name);
      }
    });
  });
}
