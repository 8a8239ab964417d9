// The Python gateway's clock cannot be advanced, so these use a frozen clock with marks in its past, or a fast one.
import assert from 'node:assert/strict';
import { barrier, onCall, scenario, tool } from './transcript.ts';

const MONDAY = '2031-03-03T08:00:00Z';
const timed = (id, when, actions = [tool('note', { id }, { as: id })]) => ({
  id,
  when: { type: 'time', ...when },
  actions,
});
/** How marks fall into batches depends on when each gateway looked at a running clock. */
const RUNNING = ['virtual_time', 'due', 'first_mark', 'last_mark'];

describe('both gateways: time triggers', () => {
  scenario('fire at a mark that has come, and wait for the others', async (side) => {
    await side.register([timed('before', { at: 'PT0S' })]);
    await side.setClock(MONDAY);
    await side.register([
      timed('past', { at: '2031-03-03T08:59:59.25+01:00' }),
      timed('future', { at: 'P1W2DT3H4M5.5S' }),
      timed('hourly', { every: 'PT1H' }),
      timed('drawn', { every: { dist: 'exp', mean: 'PT40M' }, seed: 30 }),
      timed('orphan', { after: 'nobody', offset: 'PT1S' }),
    ]);
    for (const id of ['before', 'past']) await side.reaches(id, { status: 'fired' });
    await side.call('get_time');
    await side.call('get_time', { time_zone: 'Asia/Kathmandu' });
    await side.tools();
  });

  scenario('catch up on every missed mark, up to count or until', async (side) => {
    const at = '2031-03-03T07:00:00Z';
    const drawn = (seed) => timed(`seed${seed}`, { at, every: { dist: 'exp', mean: 'PT7M' }, seed });
    await side.setClock(MONDAY);
    await side.register([
      timed('all', { at, every: 'PT20M' }),
      timed('counted', { at, every: 'PT1M', count: 3 }),
      timed('until', { at, every: 'PT10M', until: '2031-03-03T07:30:00Z' }),
      timed('untilT0', { at, every: 'PT30M', until: 'PT0S' }),
      timed('tooLate', { at, every: 'PT10M', until: '2031-03-03T06:00:00Z' }),
      ...[0, 7, -7, 2 ** 31, 2 ** 40 + 1].map(drawn),
    ]);
    await side.reaches('counted', { status: 'fired', fire_count: 3 });
    await side.reaches('until', { status: 'fired', fire_count: 4 });
  });

  scenario('take a long backlog a thousand marks at a time', async (side) => {
    await side.setClock(MONDAY);
    await side.register([timed('many', { at: '2031-03-03T07:43:00Z', every: 'PT1S' }, [])]);
    await side.reaches('many', { fire_count: 1021 });
  });

  scenario('follow their anchor, and keep their mark when the clock is set again', async (side) => {
    await side.setClock(MONDAY);
    await side.register([
      { id: 'anchor', when: onCall('say', { repeat: true }), barrier, actions: [] },
      timed('now', { after: 'anchor', offset: 'PT0S' }),
      timed('next', { after: 'now', offset: 'PT0S' }),
      timed('later', { after: 'anchor', offset: 'PT1H', every: 'PT10M', count: 2 }),
      timed('moved', { at: 'P1D' }),
    ]);
    await side.call('say');
    await side.reaches('next', { status: 'fired' });
    await side.call('say');
    await side.setClock('2031-03-03T10:00:00Z');
    await side.reaches('later', { status: 'fired', fire_count: 2 });
  });

  scenario('are cancelled by their unless, with those anchored on them', async (side) => {
    const unless = (text, rest = {}) => ({ tool: 'say', where: { text: { equals: text } }, ...rest });
    await side.setClock(MONDAY);
    await side.register([
      { id: 'asked', when: onCall('say', { where: { text: { equals: 'ask' } } }), barrier, actions: [] },
      timed('chase', { after: 'asked', offset: 'PT1H', unless: unless('reply') }),
      timed('escalate', { after: 'chase', offset: 'PT1H' }),
      timed('sameCall', { after: 'asked', offset: 'PT1H', unless: unless('ask') }),
      timed('otherRole', { at: 'PT1H', unless: unless('reply', { roles: ['lead'] }) }),
      timed('missed', { at: 'PT0S', unless: unless('reply') }),
    ]);
    for (const text of ['reply', 'ask', 'reply']) await side.call('say', { text });
    await side.reaches('otherRole', { status: 'armed' });
    await side.call('say', { text: 'reply' }, 'lead');
    await side.reaches('escalate', { status: 'cancelled' });
  });

  scenario('end for good when an action is refused', async (side) => {
    await side.setClock(MONDAY);
    await side.register([
      timed('single', { at: 'PT0S' }, [tool('broken')]),
      timed('recurring', { at: '2031-03-03T07:00:00Z', every: 'PT20M' }, [tool('broken')]),
    ]);
    for (const id of ['single', 'recurring']) await side.reaches(id, { status: 'failed' });
  });

  scenario(
    'fire as a running clock reaches them',
    async (side) => {
      await side.register([timed('tick', { at: 'PT30M', every: 'PT1S', count: 1 })]);
      await side.setClock(MONDAY, 3600);
      await side.reaches('tick', { status: 'fired' });
    },
    RUNNING,
  );
});

describe('both gateways: delays and working hours', () => {
  scenario('a delay waits while the clock is frozen', async (side) => {
    const delayed = (id, delay) => ({ id, when: onCall('say'), actions: [tool('read'), tool('note', {}, { delay })] });
    await side.setClock(MONDAY);
    await side.register([delayed('fixed', 'PT2H'), delayed('drawn', { dist: 'exp', mean: 'PT40M', seed: 30 })]);
    await side.call('say');
    for (const id of ['fixed', 'drawn']) await side.reaches(id, { waiting: true });
  });

  scenario('a delay takes real time while the clock is unset', async (side) => {
    const actions = [tool('note', { n: 1 }, { delay: 'PT0.5S' }), tool('note', { n: 2 }, { delay: 'PT0.2S' })];
    await side.register([{ id: 'soon', when: onCall('say'), actions }]);
    const before = Date.now();
    await side.call('say');
    await side.reaches('soon', { status: 'fired' });
    assert.ok(Date.now() - before >= 500);
  });

  scenario('an executor is instructed within its hours, and waits outside them', async (side) => {
    const hours = {
      open: { start: '08:00', end: '09:00' },
      closing: { start: '06:00', end: '08:00' },
      offset: { start: '09:00', end: '17:00', utc_offset: '-05:30' },
      night: { start: '22:00', end: '09:00', days: ['mon'] },
      weekend: { start: '10:00', end: '12:00', days: ['sat', 'sun'] },
      skipped: { start: '02:30', end: '04:00', time_zone: 'America/Denver', days: ['sun'] },
    };
    const names = Object.keys(hours);
    await side.setClock(MONDAY);
    await side.register(
      names.map((id) => ({ id, when: onCall('say'), actions: [{ type: 'nl', instruction: id, executor: id }] })),
      { executors: Object.fromEntries(names.map((id) => [id, side.executor(id, { hours: hours[id] })])) },
    );
    await side.call('say');
    await side.reaches('open', { status: 'fired' });
  });
});
