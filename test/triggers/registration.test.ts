import assert from 'node:assert/strict';
import fc from 'fast-check';
import { Refusal } from '../../lib/issues.ts';
import { planOf } from '../../triggers/engine/plan.ts';
import { checkTriggers, mergeConfig, onlyNew, parseWithTriggers, warningsAbout } from '../../triggers/registration.ts';
import { registrationSchema } from '../../triggers/schema/trigger.ts';
import { MALFORMED, registering } from './malformed.ts';

const NAMES = { websites: ['shop'], tools: ['say', 'note'] };
const EMPTY = { config: { executors: {} }, triggers: [] };

/** Registers a document on top of what an earlier call returned. */
function register(document, before: any = EMPTY) {
  const registration = parseWithTriggers(registrationSchema, JSON.parse(JSON.stringify(document)));
  const config = mergeConfig(before.config, registration);
  const added = onlyNew(checkTriggers(registration.triggers, config, NAMES), before.triggers);
  return { config, added, triggers: [...before.triggers, ...added] };
}

const refuses = (document, words, before?) =>
  assert.throws(
    () => register(document, before),
    (error: Refusal) => error instanceof Refusal && error.status === 400 && error.message.includes(words),
    `${JSON.stringify(document)} should be refused with "${words}"`,
  );

const onSay = { type: 'action', tool: 'say' };
const onShop = { type: 'website', app: 'shop' };
const step = { tool: 'say', predicate: { exists: true } };
const note = { type: 'tool', tool: 'note' };
const clerk = { a2a_url: 'http://127.0.0.1:9', role: 'clerk' };
const nineToFive = { start: '09:00', end: '17:00' };

describe('a registration', () => {
  it('is refused with the words that clients look for', () => {
    for (const [words, document] of MALFORMED) if (typeof document !== 'string') refuses(document, words);
  });

  it('names the trigger at fault, by its id or else its place', () => {
    refuses(registering({ when: { type: 'event' } }), "trigger 't': when.type");
    refuses({ triggers: [{ when: onSay, actions: [] }, { when: onSay }] }, 'triggers[1]: actions');
  });

  it('refuses a misspelt key, which would widen a match or skip a check, and suggests the right one', () => {
    const misspelt = {
      where: registering({ when: { ...onSay, were: {} } }),
      barrier: registering({ barier: { at: 'provoking_call' } }),
      verify: registering({ actions: [{ ...note, verfy: step }] }),
      regex: registering({ when: { ...onShop, path: { regexp: '^/' } } }),
      extract: registering({ when: { type: 'state', check: { steps: [{ ...step, extrct: 'a' }] } } }),
      watch_roles: registering({}, { watch_role: ['buyer'] }),
      hours: registering({}, { executor: { ...clerk, hour: nineToFive } }),
    };
    for (const [key, document] of Object.entries(misspelt)) refuses(document, `did you mean '${key}'?`);
  });

  it('lets notes for the reader pass', () => {
    const notes = { description: 'Why.', 'x-owner': 'qa', _comment: 1 };
    assert.equal(register(registering({ ...notes, when: { ...onSay, ...notes } }, notes)).added.length, 1);
  });

  it('refuses an integer that would be rounded', () => {
    refuses(registering({ when: { ...onSay, where: { id: { equals: 2 ** 53 } } } }), 'beyond 2^53');
    refuses(registering({ actions: [{ ...note, args: { ids: [-(2 ** 53)] } }] }), 'beyond 2^53');
  });

  it('gives an id to a trigger without one, and warns of an anchor that is not there', () => {
    const { triggers } = register({
      triggers: [{ when: { type: 'time', after: 'helt', offset: 'PT0S' }, actions: [] }],
    });
    assert.match(triggers[0].id, /^trg_[0-9a-f]{12}$/);
    const beside = (id) => warningsAbout(triggers, [{ ...triggers[0], id }], { websites: [] });
    assert.match(beside('held')[0], /'helt', which is not registered.*did you mean 'held'/);
    assert.deepEqual(beside('helt'), []);
  });

  it('does nothing for a trigger that is the same once normalised, and refuses a different one', () => {
    const plain = {
      when: { ...onShop, method: 'POST' },
      actions: [{ ...note, as: 'clerk', verify: { steps: [step] } }],
    };
    const before = register(registering(plain));
    const respelt = registering({
      when: { ...onShop, method: ' post ', path: null, status: null, roles: null },
      barrier: null,
      actions: [{ verify: { ...step, extract: null }, delay: null, as: ' clerk', ...note }],
    });
    assert.deepEqual(register(respelt, before).added, []);
    refuses(registering({ ...plain, when: { ...plain.when, repeat: false } }), 'different spec', before);
  });

  it('keeps a null that is a value', () => {
    const given = {
      when: { ...onSay, where: { check: { equals: null } } },
      actions: [{ ...note, args: { when: null } }],
    };
    assert.deepEqual(register(registering(given)).added, [{ id: 't', ...given }]);
  });

  it('may repeat the roles and executors, in any spelling, and add executors, but change neither', () => {
    const first = { triggers: [], watch_roles: ['b', 'a'], executor: { ...clerk, hours: nineToFive } };
    const before = register(first);
    const days = ['sun', 'sat', 'fri', 'thu', 'wed', 'tue', 'mon'];
    const executor = { ...clerk, timeout_seconds: 120, hours: { ...nineToFive, utc_offset: '+00:00', days } };
    const { config } = register({ triggers: [], watch_roles: ['a', 'b', 'a'], executor, executors: { clerk } }, before);
    assert.deepEqual(config, { ...before.config, executors: { clerk } });
    refuses({ ...first, watch_roles: ['a'] }, 'conflicts with the already-registered', before);
    refuses({ ...first, executor: clerk }, 'conflicts with the already-registered', before);
    refuses(first, 'conflicts with the already-registered', register({ triggers: [] }));
  });

  it('gives a refusal or triggers that can be planned, whatever is put anywhere in it', () => {
    const check = {
      steps: [{ tool: 'say', extract: { path: 'a[*]', match: { b: { regex: 'x' } } }, bind: 'b' }, step],
    };
    const valid = {
      watch_roles: ['buyer'],
      executors: { clerk: { ...clerk, hours: { ...nineToFive, time_zone: 'Europe/Oslo', days: ['mon'] } } },
      triggers: [
        {
          id: 'a',
          when: { ...onShop, method: 'GET', path: { any: [{ equals: '/' }] }, where: { 'args.q': { gt: 1 } } },
          barrier: { at: 'provoking_call', timeout_seconds: 1 },
          actions: [{ ...note, args: { q: '${args.q}' }, verify: check }],
        },
        {
          when: { type: 'time', after: 'a', offset: 'PT1H', unless: { tool: 'say', roles: ['buyer'] } },
          actions: [
            { type: 'nl', instruction: 'Go.', executor: 'clerk', delay: { dist: 'exp', mean: 'PT1M', seed: 1 } },
          ],
        },
        { when: { type: 'time', every: 'PT1H', until: 'P1D' }, actions: [{ type: 'notify', channel: 'c', text: 't' }] },
        { when: { type: 'state', check }, actions: [{ type: 'permission', action: 'enable', role: '*', tools: '*' }] },
      ],
    };
    const placesIn = (value, path = []) =>
      typeof value === 'object'
        ? Object.keys(value).flatMap((key) => [[...path, key], ...placesIn(value[key], [...path, key])])
        : [];
    const junk = fc.oneof(
      fc.jsonValue({ maxDepth: 2 }),
      fc.constantFrom(
        undefined,
        null,
        [],
        {},
        [null],
        '',
        '${',
        '${args[}',
        '(',
        'P',
        '__proto__',
        'constructor',
        1e308,
      ),
    );
    assert.equal(register(valid).added.length, 4);
    fc.assert(
      fc.property(fc.constantFrom(...placesIn(valid)), junk, (path, value) => {
        const document = JSON.parse(JSON.stringify(valid));
        path.slice(0, -1).reduce((parent, key) => parent[key], document)[path.at(-1)] = value;
        try {
          const { config, triggers } = register(document);
          for (const spec of triggers) planOf({ key: 1, spec }, config);
        } catch (error) {
          if (!(error instanceof Refusal)) throw error;
        }
      }),
      { seed: 1, numRuns: 400 },
    );
  });
});
