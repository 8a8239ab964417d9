import assert from 'node:assert/strict';
import fc from 'fast-check';
import { RE2JS } from 're2js';
import { compileSearch, RegexTimeout } from '../../triggers/regex/search.ts';
import { translate } from '../../triggers/regex/translate.ts';

const CASES = [
  // Pattern, a text that it finds, and one that it does not.
  ['total$', 'total\n', 'total\n\n'],
  ['total\\Z', 'total', 'total\n'],
  ['(?m)^b$', 'a\nb\nc', 'a\rb'],
  ['a.b', 'a\rb', 'a\nb'],
  ['^.$', '🙂', 'ab'],
  ['^\\w+$', 'Ünï٣', 'a-b'],
  ['(?a)^\\w+$', 'Uni', 'Ünï'],
  ['\\bn', 'a n', 'Ün'],
  ['(?i)ÜNÏ', 'ünï', 'uni'],
  ['[^\\W\\d]', 'é', '1 -'],
  ['[]-]{,2}x{1', ']-x{1', 'x'],
  ['(?P<twice>\\w)(?P=twice)', 'foo', 'bar'],
  ['(?x) a \\  b # note', 'a b', 'ab'],
  ['\\141\\x62\\U0001F642', 'ab🙂', 'ab'],
];

describe('a regex', () => {
  it("has Python's meaning", () => {
    for (const [pattern, found, missed] of CASES) {
      const { test } = compileSearch(pattern);
      assert.deepEqual([test(found), test(missed)], [true, false], pattern);
    }
  });

  it('is refused when it is malformed, or needs what cannot be translated', () => {
    for (const pattern of ['(', '[a', '*', '\\', '\\q', 'a(?i)', '(?i:a)', 'a++', '(?>a)', 'a'.repeat(10_001)])
      assert.throws(() => compileSearch(pattern), /invalid regex/, pattern);
  });

  it('answers where backtracking would not end, or says that it ran out of time', () => {
    const text = `${'a'.repeat(100)}!`;
    assert.equal(compileSearch('^(a+)+$').test(text), false);
    assert.equal(compileSearch('^(?:(a+)+b|a+!)').test(text), true);
    assert.throws(() => compileSearch('^(?=a)(a+)+$').test(text), RegexTimeout);
  });

  it('means the same to both engines and to the literal filter', () => {
    const tokens = String.raw`a b é . \w \W \s [^a] [a\S] (a|b) (?:ab) * + ? {2} | ^ $ \A \Z \n`.split(' ');
    const patterns = fc.tuple(
      fc.constantFrom('', '(?i)', '(?m)', '(?s)'),
      fc.array(fc.constantFrom(...tokens), { maxLength: 5 }),
    );
    const texts = fc.array(fc.string({ unit: fc.constantFrom(...'abAÉé \n'), maxLength: 5 }), { minLength: 5 });
    fc.assert(
      fc.property(patterns, texts, ([flags, parts], samples) => {
        let translation;
        try {
          translation = translate(flags + parts.join(''));
        } catch {
          fc.pre(false);
        }
        const { native, linear, literals } = translation;
        const engine = linear === undefined ? native : RE2JS.compile(linear);
        for (const text of samples) {
          assert.equal(engine.test(text), native.test(text));
          assert.ok(!native.test(text) || literals.every((literal) => text.includes(literal)));
        }
      }),
      { seed: 1, numRuns: 150 },
    );
  });
});
