import assert from 'node:assert/strict';
import { changeEnv, findEnv } from '../../store/envs/envs.ts';
import { saveAnswer } from '../../store/envs/tasks.ts';
import { halfSent } from '../support/raw.ts';
import { envAt, runGateway, sharedStack } from '../support/stack.ts';
import { gate, startSite } from '../support/upstreams.ts';
import { eventually } from '../support/wait.ts';
import { added, adds, api, envWith, must, notesSite } from './support.ts';

const write = {
  prompt: 'Write "${params.text}".',
  params: { text: 'hello' },
  expect: [added('${params.text}'), { answer: { equals: 'done' } }],
};
const note = (env, text) => env.visit('/notes/', { body: { text } });
const texts = async (env) => (await env.visit('/notes/')).body.map(({ text }) => text);

describe('a rollout of a task', () => {
  it('starts with its prompt, data and triggers, and a reset returns to them', async () => {
    const greet = {
      id: 'greet',
      when: { type: 'website', app: 'notes' },
      barrier: { at: 'before_call' },
      actions: [adds('${params.text}')],
    };
    const data = { notes: { notes: [{ id: 1, text: 'loaded' }] } };
    const env = await envWith({
      tasks: { write: { ...write, data, triggers: [greet], variants: [{}, { text: '${args.x}' }] } },
    });
    const [rollout, plain] = [await env.rollout({ task: 'write/1' }), await env.rollout()];
    assert.deepEqual([rollout.created.task, rollout.created.prompt], ['write/1', 'Write "${args.x}".']);
    await note(rollout, 'mine');
    await rollout.post('/reset');
    assert.deepEqual([await texts(rollout), await texts(plain)], [['loaded', '${args.x}'], []]);
    assert.equal((await rollout.settle()).valid, true);
    assert.deepEqual(await texts(await env.rollout({ data })), ['loaded']);
  });

  it('is refused with the cause, and leaves nothing', async () => {
    const plain = await startSite();
    const websites = { notes: await notesSite(), plain: { url: plain.url } };
    const triggers = [{ id: 'own', when: { type: 'website', app: 'notes' }, actions: [] }];
    const env = await envWith({ websites, triggers, tasks: { write, many: { ...write, variants: [{}, {}] } } });
    for (const [request, status, cause] of [
      [{ task: 'writ' }, 404, /no task 'writ'; did you mean 'write'/],
      [{ task: 'many' }, 404, /has the variants many\/0 to many\/1/],
      [{ task: 'write', params: { txt: 'a' } }, 400, /did you mean 'text'/],
      [{ data: { plain: {} } }, 400, /plain could not be loaded: other rollouts share it/],
      [{ data: { notes: { notes: [{ id: 1 }, { id: 1 }] } } }, 400, /notes could not be loaded/],
      [{ triggers }, 400, /has a trigger with this id/],
    ] as const) {
      const answer = await api('POST', `/api/envs/${env.id}/rollouts`, request);
      assert.equal(answer.status, status, JSON.stringify(answer.body));
      assert.match(answer.body.error, cause);
    }
    assert.equal((await must('GET', `/api/envs?parent=${env.id}`)).total, 0);
    const program = { tasks: { write: { prompt: 'Go.', expect: [{ command: ['true'] }] } } };
    assert.match((await api('PUT', '/api/envs/other', program)).body.error, /only valid in the config file/);
  });
});

describe('finishing', () => {
  it('grades once, whoever asks and however often, and frees the rollout', async () => {
    const env = await envWith({ tasks: { write } });
    const other = await runGateway((await sharedStack()).addresses);
    const rollout = await env.rollout({ task: 'write', labels: { model: 'a=b' } });
    await rollout.call('add', { text: 'hello' });
    const all = await Promise.all(
      [rollout, rollout, envAt(other.url, rollout.id)].map((each) => each.post('/finish', { answer: 'done' })),
    );
    await other.stop();
    assert.deepEqual([all[0].outcome, all[0].reward, all[0].checks.length], ['pass', 1, 3]);
    for (const answer of [...all, await rollout.post('/finish', { answer: 'other' })]) assert.deepEqual(answer, all[0]);
    assert.equal((await rollout.visit('/notes/')).status, 404);

    const { episodes } = await must('GET', `/api/episodes?env=${env.id}&label=model%3Da%3Db&outcome=pass&task=write`);
    assert.deepEqual(
      episodes.map(({ id }) => id),
      [rollout.id],
    );
    const episode = await must('GET', `/api/episodes/${rollout.id}`);
    assert.deepEqual([episode.prompt, episode.answer], ['Write "hello".', 'done']);
    const lines = (await must('GET', `/api/episodes/${rollout.id}/trajectory`)).trim().split('\n').map(JSON.parse);
    assert.deepEqual(
      lines.map(({ event_type }) => event_type),
      ['tool_call', 'tool_call_result'],
    );
    assert.equal((await env.control('POST', '/finish')).status, 409);
  });

  it('counts a write that was under way, and lets none begin afterwards', async () => {
    const [reached, answered] = [gate(), gate()];
    const notes = await notesSite(async (text) => text === 'slow' && (reached.open() ?? answered.opened));
    const rollout = await (await envWith({ tasks: { write } }, notes)).rollout({ task: 'write' });
    await note(rollout, 'hello');
    const unfinished = await halfSent(
      rollout,
      '/step',
      '{"action":"call_tool","tool_name":"add","arguments":{"text":"late"}}',
    );
    const slow = note(rollout, 'slow');
    await reached.opened;
    const finishing = rollout.post('/finish', { answer: 'done' });
    await eventually(async () => assert.equal((await rollout.visit('/notes/')).status, 410));
    unfinished.finish();
    assert.equal((await rollout.call('add', { text: 'late' })).status, 410);
    answered.open();
    const [{ outcome, sites, valid }] = await Promise.all([finishing, slow]);
    assert.deepEqual([outcome, valid], ['fail', true]);
    assert.deepEqual(
      sites.notes.state_diff.notes.added.map(({ text }) => text),
      ['hello', 'slow'],
    );
  });

  it("gives no reward when the scenario went wrong, and does not count the world's record", async () => {
    const on = { type: 'website', app: 'notes', method: 'GET' };
    const env = await envWith({ tasks: { write }, record: false });
    const outcomeWith = async (action, text?) => {
      const rollout = await env.rollout({ task: 'write', triggers: [{ when: on, actions: [action] }] });
      await rollout.visit('/notes/');
      if (text) await note(rollout, text);
      const { outcome, reward } = await rollout.post('/finish', { answer: 'done' });
      return [outcome, reward];
    };
    assert.deepEqual(await outcomeWith(adds('hello')), ['fail', 0]);
    assert.deepEqual(await outcomeWith(adds('theirs'), 'hello'), ['pass', 1]);
    assert.deepEqual(await outcomeWith({ ...adds('x'), path: '/missing' }, 'hello'), ['invalid', null]);
  });

  it('sees a forbidden call even in an env that records nothing', async () => {
    const expect = [{ call: { app: 'notes', method: 'POST' }, count: 0 }];
    const rollout = await (await envWith({ record: false, tasks: { look: { prompt: 'Look.', expect } } })).rollout({
      task: 'look',
    });
    await note(rollout, 'x');
    assert.equal((await rollout.post('/finish')).outcome, 'fail');
  });

  it('is completed by any gateway if its own died after closing the rollout', async () => {
    const { db } = (await sharedStack()).gateway;
    const rollout = await (await envWith({ tasks: { write } })).rollout({ task: 'write' });
    await note(rollout, 'hello');
    await changeEnv(db, await findEnv(db, rollout.id), async ({ live, ref }, tx) => {
      await saveAnswer(tx, ref, 'done');
      return { live: { ...live, endedBy: 'finish' } };
    });
    const episode = await eventually(() => must('GET', `/api/episodes/${rollout.id}`));
    assert.deepEqual([episode.ended_by, episode.outcome], ['finish', 'pass']);
    await eventually(async () => assert.equal((await api('GET', `/api/envs/${rollout.id}`)).status, 404));
  });
});

describe('episodes', () => {
  const of = async (env, query = '') => must('GET', `/api/episodes?env=${env.id}${query}`);

  it('keep a rollout that expires, ungraded, and not one that is deleted', async () => {
    const env = await envWith({ tasks: { write } });
    const deleted = await env.rollout({ task: 'write' });
    await note(deleted, 'hello');
    await must('DELETE', `/api/envs/${deleted.id}`);
    const idle = await env.rollout({ task: 'write', ttl: 1 });
    const { id, ended_by, outcome } = await eventually(async () => (await of(env)).episodes[0] ?? assert.fail());
    assert.deepEqual([id, ended_by, outcome, (await of(env)).episodes.length], [idle.id, 'expiry', null, 1]);
    assert.equal((await idle.control('POST', '/finish')).status, 410);
  });

  it('keep each run that a reset ends, come in pages, and go after `retain`', async () => {
    const trigger = { id: 'echo', when: { type: 'website', app: 'notes', method: 'GET' }, actions: [adds('theirs')] };
    const env = await envWith({ triggers: [trigger] });
    await env.settle();
    await env.post('/reset');
    for (const text of ['one', 'two', 'three']) {
      await env.visit('/notes/');
      await env.settle();
      await note(env, text);
      await env.post('/reset');
    }
    const first = await of(env, '&limit=2');
    const second = await of(env, `&limit=2&cursor=${first.next}`);
    const runs = await Promise.all(
      [...first.episodes, ...second.episodes].map(({ id }) => must('GET', `/api/episodes/${id}`)),
    );
    assert.deepEqual(
      runs.map(({ sites }) => sites.notes.state_diff.notes.added[1].text),
      ['three', 'two', 'one'],
    );
    assert.deepEqual([second.next, runs[0].ended_by, runs[0].events.at(-1).kind], [null, 'reset', 'fired']);

    const brief = await envWith({ retain: 'PT2S' });
    const { id } = await (await brief.rollout()).post('/finish');
    const { db } = (await sharedStack()).gateway;
    await eventually(async () =>
      assert.equal((await db.query('select from episodes where id = $1', [id])).rowCount, 0),
    );
  });
});
