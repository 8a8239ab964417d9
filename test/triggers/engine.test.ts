import assert from 'node:assert/strict';
import fc from 'fast-check';
import { Engine } from '../../triggers/engine/engine.ts';
import { stepId } from '../../triggers/engine/journal.ts';
import { initialState } from '../../triggers/engine/state.ts';

const MINUTE = 60_000_000;
const span = fc.integer({ min: 1, max: 30 }).map((minutes) => minutes * MINUTE);
const interval = fc.record({ length: span, seed: fc.nat(9) }, { requiredKeys: ['length'] });
const actions = fc.array(
  fc.record({ label: fc.constant('act'), delay: fc.option(interval, { nil: undefined, freq: 2 }) }),
  { maxLength: 3 },
);
const schedule = fc.oneof(
  fc.record({ every: interval, count: fc.integer({ min: 1, max: 5 }) }),
  fc.record({ after: fc.record({ anchor: fc.nat(4).map((key) => `t${key}`), offset: span }) }),
);
const plan = fc.oneof(
  fc.record({ type: fc.constant('website'), repeat: fc.boolean(), actions }),
  fc.record({ type: fc.constant('time'), schedule, actions }),
);
const move = fc.oneof(
  fc.record({ kind: fc.constant('register'), plan }),
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('detect'), pick: fc.nat() }) },
  {
    weight: 4,
    arbitrary: fc.record({
      kind: fc.constant('finish'),
      pick: fc.nat(),
      goesOn: fc.boolean(),
      fails: fc.nat(9).map((n) => n === 0),
    }),
  },
  fc.record({ kind: fc.constant('advance'), by: span }),
  fc.record({ kind: fc.constant('checkpoint') }),
);

/** Plays the gateway and the workers. Steps end in any order that the moves pick. */
function play(moves, withCheckpoints) {
  let engine = new Engine(initialState());
  const world = { plans: [], sequences: [], sent: [], events: [], detections: [] };
  let virtual = 0;
  const append = (entry) => {
    engine.apply({ ...entry, seq: engine.applied + 1, at: 0 });
    const { sequences, events } = engine.takeEffects();
    world.sequences.push(...sequences.map(({ steps }) => steps));
    world.events.push(...events.map(({ fields }) => fields));
  };
  const does = {
    register({ plan }) {
      const key = world.plans.length;
      world.plans.push({ ...plan, key, id: `t${key}` });
      append({ type: 'register', plans: [structuredClone(world.plans[key])] });
    },
    detect({ pick }) {
      const { key, type } = world.plans[pick % world.plans.length] ?? {};
      if (type !== 'website') return;
      world.detections.push(key);
      append({ type: 'detection', label: 'call', role: 'default', fires: [key], cancels: [], checks: [] });
    },
    finish({ pick, goesOn, fails }) {
      if (world.sequences.length === 0) return;
      const [step, ...rest] = world.sequences.splice(pick % world.sequences.length, 1)[0];
      const next = goesOn && !fails ? rest[0] : undefined;
      if (next) world.sequences.push(rest);
      world.sent.push({ ...step, fails });
      append({ type: 'outcome', ...step, result: fails ? 'refused' : 'ok', events: [], next, startedAt: 0 });
    },
    advance({ by }) {
      virtual += by;
      append({ type: 'clock', clock: { t0: 0, virtual, wallMs: 0, rate: 0 }, restart: virtual === 0 });
    },
    checkpoint() {
      if (withCheckpoints) engine = new Engine(JSON.parse(JSON.stringify(engine.snapshot())));
    },
  };
  does.advance({ by: 0 });
  for (const step of moves) does[step.kind](step);
  while (world.sequences.length > 0 || engine.summary().nextEventAt !== null) {
    if (world.sequences.length > 0) does.finish({ pick: 0, goesOn: true, fails: false });
    else does.advance({ by: engine.summary().nextEventAt - virtual });
  }
  return { ...world, summary: engine.summary() };
}

describe('the engine', () => {
  const scenarios = fc.array(move, { minLength: 30, maxLength: 120 });
  const settings = { seed: 5, numRuns: 300 };

  it('decides the same whenever it is checkpointed and restored', () => {
    fc.assert(
      fc.property(scenarios, (moves) => assert.deepEqual(play(moves, true), play(moves, false))),
      settings,
    );
  });

  it('ends every fire that it begins, sends no step twice, and keeps their order', () => {
    const holds = (moves) => {
      const { plans, sent, events, detections, summary } = play(moves, true);
      assert.equal(summary.busy, false);
      assert.equal(new Set(sent.map(stepId)).size, sent.length);
      for (const { key, id, type, repeat, schedule } of plans) {
        const steps = sent.filter((step) => step.key === key);
        const count = (...kinds) =>
          events.filter(({ trigger_id, kind }) => trigger_id === id && kinds.includes(kind)).length;
        assert.deepEqual(
          steps,
          steps.toSorted((a, b) => a.fire - b.fire || a.index - b.index),
        );
        if (repeat) assert.equal(count('fired', 'failed'), detections.filter((detected) => detected === key).length);
        else if (schedule?.count && count('failed') === 0) assert.equal(count('fired'), schedule.count);
        else if (type === 'website') {
          const landed = steps.filter(({ fails }) => !fails).map(({ index }) => index);
          assert.deepEqual(landed, [...landed.keys()]);
          assert.ok(count('fired') <= 1 && count('fired', 'failed') === count('detected'));
        }
      }
    };
    fc.assert(fc.property(scenarios, holds), settings);
  });
});
