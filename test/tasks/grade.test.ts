import assert from 'node:assert/strict';
import { gradeShape } from '../../tasks/shapes.ts';
import { graded, missOf, played, wants } from './plays.ts';

const expect = [wants('added', { item: 'tea' })];
const sites = played([['agent', 'orders', 1, { item: 'tea' }]]);
const problem = (cause) => ({ kind: 'outage', cause, detail: 'it broke', trigger_id: null, count: 1, first_at: '' });
const request = (more = {}) => ({
  event_type: 'http_request',
  route: 'website',
  service: 'shop',
  method: 'POST',
  path: '/pay',
  status: 200,
  role: 'default',
  ...more,
});
const toolCall = (args, result = {}, more = {}) => [
  {
    event_type: 'tool_call',
    event_id: 'event_1',
    tool_call: { function_name: 'send', arguments: args },
    role: 'default',
    ...more,
  },
  {
    event_type: 'tool_call_result',
    event_id: 'event_2',
    tool_call_event_id: 'event_1',
    tool_call_result: { content: [{ type: 'text', text: '{"ok":1}' }], ...result },
  },
];

describe('outcomes', () => {
  const outcomeWith = (...causes) => graded({ expect }, { sites, problems: causes.map(problem) });

  it("fails an episode for the agent's problem, even beside others, and voids it for any other", () => {
    assert.deepEqual(
      [[], ['agent'], ['scenario'], ['infrastructure'], ['infrastructure', 'agent']]
        .map((causes) => gradeShape.parse(outcomeWith(...causes)))
        .map(({ outcome, reward }) => `${outcome} ${reward}`),
      ['pass 1', 'fail 0', 'invalid null', 'invalid null', 'fail 0'],
    );
    assert.equal(missOf(outcomeWith('scenario')).found, 'outage: it broke');
  });

  const invalid = {
    'expects nothing': [{}, {}, /no expectation/],
    'has only metrics': [{ expect: [{ answer: { exists: true }, metric: 'spoke' }] }, {}, /no expectation/],
    'has a site with no state': [{ expect }, { sites: { shop: { state_diff: null } } }, /does not report its state/],
    'has no report of its site': [{ expect }, { sites: {} }, /does not report its state/],
    'has a site with no changed_by': [{ expect }, { sites: { shop: { state_diff: {} } } }, /changed_by/],
    'has a change by nobody': [{ expect }, { sites: { shop: { ...sites.shop, changed_by: {} } } }, /does not say who/],
    'has a diff in another form': [
      { expect },
      { sites: { shop: { state_diff: { orders: [1] }, changed_by: {} } } },
      /form/,
    ],
    'has a broken grader': [{ expect: [{ command: ['x'] }] }, { asked: { 0: { broken: 'exit 2' } } }, /exit 2/],
    'has a grader that was not run': [{ expect: [{ command: ['x'] }] }, {}, /not run/],
    'names a trigger that is not there': [{ expect: [{ fired: 'x', count: 0 }] }, {}, /no such trigger/],
  };
  for (const [name, [spec, evidence, cause]] of Object.entries<any>(invalid))
    it(`is invalid for a task that ${name}`, () => {
      const result = graded(spec, evidence);
      assert.equal(result.outcome, 'invalid');
      assert.match(missOf(result).found, cause);
    });

  it('lets a change by nobody in another site spoil a pass, but not void a failure', () => {
    const wiki = { state_diff: { pages: { added: [{ id: 1 }] } } };
    assert.equal(graded({ expect }, { sites: { ...sites, wiki } }).outcome, 'invalid');
    assert.equal(graded({ expect, allow: ['wiki.*'] }, { sites: { ...sites, wiki } }).outcome, 'pass');
    assert.equal(graded({ expect }, { sites: { ...played([]), wiki } }).outcome, 'fail');
  });

  it('lets no metric decide, not even a broken one', () => {
    const metrics = [
      { command: ['x'], metric: 'broken' },
      { call: { tool: 'send' }, metric: 'sent' },
    ];
    const result = graded({ expect: [...expect, ...metrics] }, { sites });
    assert.deepEqual([result.outcome, result.metrics, result.checks.length], ['pass', { sent: false }, 2]);
  });

  it('keeps explanations short', () => {
    const writes = Array.from({ length: 500 }, (_, id) => ['agent', 'orders', id, { item: 'x'.repeat(5000) }]);
    const result = graded(
      { expect: [...expect, { answer: { equals: 'a' } }] },
      { sites: played(writes), answer: 'b'.repeat(1e5) },
    );
    assert.ok(JSON.stringify(result).length < 1500);
    assert.match(result.checks[2].found, /and 497 more$/);
  });
});

describe('grading calls, fires, answers and checks', () => {
  const pay = { call: { app: 'shop', method: 'POST', path: { equals: '/pay' } } };
  const checkOf = (expectation, evidence) => graded({ expect: [expectation] }, evidence).checks[0];
  const holds = (expectation, ...trajectory) => checkOf(expectation, { trajectory }).holds;

  it("counts only the agent's own requests that worked", () => {
    assert.ok(holds(pay, request(), request({ role: 'clerk' })));
    assert.ok(holds(pay, request({ route: 'svc', actor: 'agent' })));
    assert.ok(!holds({ ...pay, count: 1 }, request(), request()));
    assert.ok(
      holds({ ...pay, count: 0 }, request({ actor: 'world' }), request({ route: 'svc' }), request({ status: 403 })),
    );
    assert.ok(holds({ call: { ...pay.call, status: { gte: 400 } } }, request({ status: 403 })));
    assert.ok(holds({ call: { app: 'shop', method: 'DELETE' } }, request({ stands_for: 'DELETE' })));
  });

  it('names the nearest request', () => {
    assert.deepEqual(checkOf(pay, { trajectory: [request({ path: '/' }), request({ status: 503 })] }), {
      holds: false,
      wanted: 'at least 1 call of POST shop /pay',
      found: 'no such calls',
      nearest: 'POST shop /pay: status is 503 (wanted below 400)',
    });
  });

  it("reads a tool's arguments, however they are spelt, and its result", () => {
    const send = { call: { tool: 'send', where: { amount: { equals: 500 }, 'result.ok': { equals: 1 } } } };
    assert.ok(holds(send, ...toolCall({ amount: '500' })));
    assert.ok(!holds(send, ...toolCall({ amount: 5 })));
    assert.ok(!holds(send, ...toolCall({ amount: 500 }, { isError: true })));
    assert.ok(!holds(send, ...toolCall({ amount: 500 }, {}, { actor: 'world' })));
  });

  it('counts fires', () => {
    const firing = (fire_count) => checkOf({ fired: 'a' }, { triggers: [{ id: 'a', fire_count }] }).holds;
    assert.deepEqual([0, 1, 2].map(firing), [false, true, true]);
  });

  it('takes no answer for an empty one', () => {
    assert.ok(checkOf({ answer: { equals: 384 } }, { answer: '384\n' }).holds);
    assert.deepEqual(checkOf({ answer: { regex: 'null' } }, {}), {
      holds: false,
      wanted: 'an answer matching /null/',
      found: 'no answer',
    });
  });

  it('reports what a check found', () => {
    const check = { http: { app: 'shop', path: '/me' }, extract: 'credit', predicate: { gte: 0 } };
    assert.deepEqual(checkOf({ check }, { asked: { 0: { holds: false, found: -5 } } }), {
      holds: false,
      wanted: 'credit of shop /me to be ≥ 0',
      found: '-5',
    });
  });
});
