// Predicates and templates on values that Python and JavaScript read differently.
import assert from 'node:assert/strict';
import { onBoth } from './sides.ts';
import { barrier, onCall, tool } from './transcript.ts';

/** As JSON text, since JavaScript cannot write some of them. */
const VALUES = [
  ...['null', 'true', 'false', '0', '-0', '1', '1.0', '2.0', '-0.0', '1.50', '1e2', '1e-7', '0.0001', '1e16', '1e22'],
  ...['9007199254740993', '-12345678901234567890123', 'NaN', '-Infinity', '1e999'],
  ...['[]', '{}', '[1, true]', '{"a":[1,2.0],"b":"é"}', '{"k":{"it\'s":null,"q":"\\"\\n\\u007f🙂"}}'],
  ...[
    '',
    '1',
    '2.0',
    'total\n',
    'a\nb',
    'a\r\nb',
    'a\u2028b',
    'Ünï',
    'STRASSE ß',
    'ſK',
    '٣',
    '🙂',
    'x\u00a0y',
    'e\u0301',
  ]
    .concat('a-b]c', 'aa {1} $5', 'foo bar', '\x1c', '${args.text}')
    .map((text) => JSON.stringify(text)),
];

const REGEXES = String.raw`^2\.0$ ^1$ ^1\.5$ ^100\.0$ e-07 ^1e\+16$ ^-0\.0$ 993$ 890123$ ^null$ ^true$ NaN|Inf
  \[1,\s2\.0\] \\u00e9 \\ud83d\\ude42 \\u007f ^$ \A\Z l$ l\Z (?m)^b$ (?m)a$ a.b (?s)a.b ^.$ ^\w+$ (?a)^\w+$ ^\d$ x\sy
  ^\s$ \bn \Bn (?i)ÜNÏ (?i)^sk$ (?i)[r-t]k [^\W\d] [\s\S]{4} []] [a\-c]{3} a{,2}\s \{1} {1 \$5 (?P<x>a)(?P=x)
  (o)\1 (?<=foo\s)bar ^(?!.*a) \x61\142? \U0001F642 \141 (?x)fo#x (?#note)oo o+?\s a|`.split(/\s+/);

const PREDICATES = [
  ...REGEXES.map((regex) => ({ regex })),
  ...[null, true, false, 0, 1, 2, 100, '1', '', [], {}, [true, 1], { b: 'é', a: [1, 2] }].map((equals) => ({ equals })),
  { exists: true },
  { exists: false },
];

/** Calls `say`, with the value spelt as given both in its arguments and in its result. */
const sayValue = (side, value) =>
  side.step(
    `{"action": "call_tool", "tool_name": "say", "arguments": {"text": ${JSON.stringify(`{"v": ${value}}`)}${
      /\d{16}|NaN|Inf|e999/.test(value) ? '' : `, "v": ${value}`
    }}}`,
  );

describe('both gateways: awkward values', () => {
  it('pass the same predicates', async () => {
    const wheres = [
      ...PREDICATES.map((predicate) => ({ 'result.v': predicate })),
      ...['^2\\.0$', '^1$', '2\\.0\\]'].map((regex) => ({ v: { regex } })),
      ...['v[0]', 'v.a[1]', 'v.0', 'v.length', 'v.constructor'].map((path) => ({
        [`result.${path}`]: { exists: true },
      })),
    ];
    const { python, ours } = await onBoth(async (side) => {
      // The first trigger matches every call, and so marks where each one starts in the log.
      const triggers = [{}, ...wheres].map((where) => ({
        id: JSON.stringify(where),
        when: onCall('say', { where, repeat: true }),
        barrier,
        actions: [],
      }));
      await side.register(triggers);
      for (const value of VALUES) await sayValue(side, value);
      const passed = Object.fromEntries(triggers.map(({ id }) => [id, []]));
      for (const { kind, trigger_id } of (await side.state()).events) {
        const calls = passed['{}'].length;
        if (kind === 'detected') passed[trigger_id].push(VALUES[trigger_id === '{}' ? calls : calls - 1]);
      }
      return passed;
    });
    assert.deepEqual(ours, python);
    assert.deepEqual(python['{"result.v":{"regex":"^2\\\\.0$"}}'], ['2.0', '"2.0"']);
  });

  it('fill templates and bindings with the same text', async () => {
    const steps = [
      { tool: 'read', args: { text: '${args.text}' }, extract: 'v', bind: 'v' },
      { tool: 'note', args: { whole: '${v}', inside: '<${v}>' }, predicate: { exists: true } },
    ];
    const args = { fromResult: '<${result.v?}>', fromArgs: '<${args.v?}>', all: '=${result}', whole: '${args.v?}' };
    const { python, ours } = await onBoth(async (side) => {
      const actions = [tool('note', args, { verify: { steps } })];
      await side.register([{ id: 'fill', when: onCall('say', { repeat: true }), barrier, actions }]);
      const noted = {};
      for (const value of VALUES) {
        await sayValue(side, value);
        noted[value] = side.world.server.argsOf('note');
        side.world.server.calls.length = 0;
      }
      return JSON.parse(JSON.stringify(noted));
    });
    assert.deepEqual(ours, python);
    assert.deepEqual(python['9007199254740993'][1], { whole: '9007199254740993', inside: '<9007199254740993>' });
  });
});
