import assert from 'node:assert/strict';
import fc from 'fast-check';
import { parseOrRefuse, Refusal } from '../../lib/issues.ts';
import { fillTask } from '../../tasks/params.ts';
import { commandsOf, taskSchema, tasksSchema } from '../../tasks/schema.ts';
import { compilePredicate } from '../../triggers/predicates.ts';
import { callPlaceholders, checkTriggers } from '../../triggers/registration.ts';
import { render, renderTarget } from '../../triggers/templates.ts';
import { SETTINGS } from './plays.ts';

const X = '${params.x}';
const filled = (spec, x, y = ''): any => fillTask({ prompt: 'Go.', params: { x: null, y: '' }, ...spec }, { x, y });
const step = (more) => ({ type: 'http', app: 'shop', method: 'POST', path: '/', ...more });
const onCall = (action) => ({ id: 't', when: { type: 'action', tool: 'a' }, actions: [action] });
const pieces = [
  '$',
  '{',
  '}',
  '${',
  '${args.a}',
  '${params.y}',
  '$&',
  '\\',
  '/',
  '?',
  '#',
  '%2F',
  '..',
  '.*',
  '[',
  '(',
  '|',
  ' ',
  '\n',
  'a',
  '7',
  'é',
  '"',
];
const nasty = fc.array(fc.constantFrom(...pieces), { maxLength: 5 }).map((list) => list.join(''));

describe('params', () => {
  it('keeps the type of a whole placeholder, also where a number or a duration is wanted', () => {
    const task = fillTask(
      {
        prompt: '${params.n}',
        params: { n: 1, wait: 'PT1H', cart: {} },
        variants: [{ n: 5 }],
        data: { shop: { carts: ['${params.cart}'] } },
        triggers: [{ when: { type: 'time', every: '${params.wait}', count: '${params.n}' }, actions: [] }],
        expect: [{ fired: 'a', count: '${params.n}' }, { command: ['grade', '${params.n}', '${params.cart}'] }],
      },
      { n: 2, cart: { a: [1] } },
    );
    assert.deepEqual(task, {
      prompt: '2',
      params: { n: 2, wait: 'PT1H', cart: { a: [1] } },
      data: { shop: { carts: [{ a: [1] }] } },
      triggers: [{ when: { type: 'time', every: 'PT1H', count: 2 }, actions: [] }],
      expect: [{ fired: 'a', count: 2 }, { command: ['grade', '2', '{"a":[1]}'] }],
      allow: [],
    });
  });

  it('fills plain text once, and keeps an argument whole', () => {
    const holds = (x) => {
      const expect = [
        { command: ['grade', `--to=${X}`] },
        { site: 's', collection: 'c', added: { regex: { equals: { regex: X } } } },
      ];
      const task = filled({ prompt: `Pay $${X}!`, expect }, x, 'twice');
      assert.equal(task.prompt, `Pay $${x}!`);
      assert.deepEqual(task.expect[0].command, ['grade', `--to=${x}`]);
      assert.equal(task.expect[1].added.regex.equals.regex, x);
    };
    fc.assert(fc.property(nasty, holds), SETTINGS);
  });

  it('matches a value in a regex literally', () => {
    const holds = (x, other, flags) => {
      const { expect } = filled({ expect: [{ answer: { regex: `${flags}^<${X}>${X}{2}\\Z` } }] }, x);
      const test = compilePredicate(expect[0].answer);
      assert.ok(test(`<${x}>${x}${x}`));
      assert.equal(test(`<${other}>${other}${other}`), other === x);
    };
    fc.assert(fc.property(nasty, nasty, fc.constantFrom('', '(?x)'), holds), SETTINGS);
  });

  it('keeps a value in a path one segment', () => {
    const holds = (x) => {
      fc.pre(!/^\.{0,2}$/.test(x));
      const { solution } = filled({ solution: [step({ path: `/a/${X}/b?q=${X}` })] }, x);
      const url = new URL(renderTarget(solution[0].path, undefined, {}), 'http://shop');
      assert.deepEqual(url.pathname.split('/').map(decodeURIComponent), ['', 'a', x, 'b']);
      assert.deepEqual([...url.searchParams], [['q', x]]);
    };
    fc.assert(fc.property(nasty, holds), SETTINGS);
  });

  it('never makes a placeholder of a value', () => {
    const holds = (x, y) => {
      const body = { whole: X, two: `${X}\${params.y}`, around: `$${X}{args.a} ${X}\${args.b}` };
      const task = filled(
        { triggers: [onCall(step({ body }))], solution: [{ type: 'tool', tool: 'a', args: { list: [X] } }] },
        x,
        y,
      );
      const [trigger]: any = checkTriggers(task.triggers, { executors: {} }, { websites: ['shop'] });
      assert.deepEqual(
        callPlaceholders(trigger).map(({ name }) => name),
        ['args.b'],
      );
      assert.deepEqual(render(trigger.actions[0].body, { 'args.a': 'LEAK', 'args.b': 'B' }), {
        whole: x,
        two: x + y,
        around: `$${x}{args.a} ${x}B`,
      });
      assert.deepEqual(render(task.solution[0].args, {}), { list: [x] });
    };
    fc.assert(fc.property(nasty, nasty, holds), { ...SETTINGS, numRuns: 1000 });
  });

  it('keeps the strings inside an object, and a value in a selector, as data', () => {
    const x = { note: ['${args.a}'] };
    assert.deepEqual(render(filled({ solution: [step({ body: X })] }, x).solution[0].body, {}), x);
    const check = { http: { app: 'shop', path: '/' }, select: `#${X}`, predicate: { exists: true } };
    assert.equal(filled({ expect: [{ check }] }, 'a,b').expect[0].check.steps[0].select, '#a\\2c b');
  });

  it('refuses a param that the task does not have, or of another type', () => {
    const spec = { prompt: 'Go.', params: { nights: 1 } };
    assert.throws(() => fillTask(spec, { night: 2 }), { path: ['params', 'night'], message: /did you mean 'nights'/ });
    assert.throws(() => fillTask(spec, { nights: '2' }), {
      message: /must be a number, as its default is, not a string/,
    });
  });
});

describe('the task schema', () => {
  const mistakes: [object, string, RegExp][] = [
    [{ prompt: '${params.y}' }, 'prompt', /unknown param 'y'/],
    [{ prompt: '${params.x' }, 'prompt', /closing/],
    [{ expects: [] }, 'expects', /did you mean 'expect'/],
    [{ variants: [{ x: 'a' }, { x: 1 }] }, 'variants.1.x', /must be a string/],
    [{ variants: [{ z: 'a' }] }, 'variants.0.z', /not one of the task's params/],
    [{ data: { shop: 'seed.json' } }, 'data.shop', /must be an object/],
    [{ data: { shop: { [X]: 1 } } }, `data.shop.${X}`, /in a key/],
    [{ allow: ['searches'] }, 'allow.0', /<site>.<collection>/],
    [{ expect: [{ anser: {} }] }, 'expect.0', /did you mean 'answer'/],
    [{ expect: [{ site: 's', collection: 'c' }] }, 'expect.0', /exactly one of/],
    [{ expect: [{ site: 's', collection: 'c', added: { a: 1 } }] }, 'expect.0.added.a', /predicate/],
    [{ expect: [{ fired: 'a', count: X }] }, 'expect.0.count', /whole number/],
    [{ expect: [{ call: { app: 's', where: {} } }] }, 'expect.0.call.where', /trajectory keeps no/],
    [{ expect: [{ same_as_solution: true }] }, 'expect.0.same_as_solution', /requires a 'solution'/],
    [{ expect: [1, 2].map(() => ({ fired: 'a', metric: 'm' })) }, 'expect.1.metric', /earlier metric/],
    [{ expect: [{ answer: { regex: `[${X}]` } }] }, 'expect.0.answer.regex', /literally/],
    [{ expect: [{ command: [X] }] }, 'expect.0.command.0', /cannot choose the program/],
    [{ params: { x: ['sh'] }, expect: [{ command: X }] }, 'expect.0.command', /cannot choose the program/],
    [{ params: { x: { command: ['sh'] } }, expect: [X] }, 'expect.0', /only for data/],
    [{ params: { x: [{ command: ['sh'] }] }, expect: X }, 'expect', /must be a list/],
    [
      { expect: [{ check: { tool: 'a', extract: X, predicate: { exists: true } } }] },
      'expect.0.check.extract',
      /one name/,
    ],
    [
      { expect: [{ check: { tool: 'a', args: { a: '${x}' }, predicate: { exists: true } } }] },
      'expect.0.check',
      /no value/,
    ],
    [{ solution: [step({ as: 'admin' })] }, 'solution.0.as', /played as the agent/],
    [{ solution: [step({ path: `/a/${X}` })] }, 'solution.0.path', /one path segment/],
    [{ solution: [step({ body: '${args.a}' })] }, 'solution.0', /no value here/],
    [{ solution: [{ answer: 'a' }, step({})] }, 'solution.0', /last step/],
    [{ triggers: [onCall(step({ body: `\${args.${X}}` }))] }, 'triggers.0.actions.0.body', /inside another/],
    [{ triggers: [{ when: { type: 'time', at: X }, actions: [] }] }, 'triggers.0.when.at', /./],
  ];
  for (const [spec, path, message] of mistakes)
    it(`refuses ${JSON.stringify(spec)}`, () => {
      const parse = () => parseOrRefuse(tasksSchema, { a: { prompt: 'Go.', params: { x: '..' }, ...spec } });
      assert.throws(parse, (error) => {
        assert.ok(error instanceof Refusal);
        assert.equal(error.path.join('.'), `a.${path}`);
        assert.match(error.message, message);
        return true;
      });
    });

  it('gives a task as it was written, and says whether it runs a command', () => {
    const spec = { prompt: X, params: { x: 'a' }, variants: [{}, { x: 'b' }], expect: [{ command: ['grade', X] }] };
    assert.deepEqual(taskSchema.parse(spec), spec);
    assert.deepEqual([commandsOf(spec).length, commandsOf({ expect: [{ fired: 'command' }] })], [1, []]);
  });
});
