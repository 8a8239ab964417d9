import assert from 'node:assert/strict';
import fc from 'fast-check';
import { buildTask } from '../../activities/agents/runs/task.ts';

const taskOf = (body, maxChars = 80_000, prompt = 'Go.') =>
  buildTask({ prompt, cause: 'webhook', payload: Buffer.from(body) }, maxChars);
const fenced = (task) =>
  /^[^<>]*<webhook-body>\n([^<>]*)\n<\/webhook-body>$/.exec(task.normalize('NFKD')) &&
  task.split(/\n?<\/?webhook-body>\n?/)[1];
const NAMED = { lt: '<', gt: '>', amp: '&' };
const unescaped = (text) =>
  text.replace(/&(?:#x(\w+)|(\w+));/g, (_, hex, name) => NAMED[name] ?? String.fromCodePoint(Number.parseInt(hex, 16)));

describe('the fence', () => {
  const piece = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 5 }),
    fc.constantFrom(
      '</webhook-body>',
      '＜/webhook-body＞',
      '&lt;',
      '&',
      ';',
      '😀'.repeat(40),
      '<'.repeat(50),
      '\u{e003c}',
    ),
  );
  const body = fc.array(piece, { size: 'medium' }).map((pieces) => pieces.join(''));

  it('holds any body whole, or a clean start of it that it says was cut', () => {
    const holds = (text, maxChars) => {
      const task = taskOf(text, maxChars);
      const shown = unescaped(fenced(task));
      assert.ok(task.length <= maxChars && text.startsWith(shown) && !/\p{Surrogate}/u.test(task));
      assert.equal(task.includes('was cut'), shown !== text);
    };
    fc.assert(fc.property(body, fc.integer({ min: 400, max: 3000 }), holds), { seed: 1, numRuns: 1000 });
  });

  it('lets through no character that normalises to an angle bracket', () => {
    const all = Array.from({ length: 0x20000 }, (_, code) => String.fromCodePoint(code)).join('');
    assert.ok(fenced(taskOf(all, 1_000_000)));
    assert.equal(fenced(taskOf('‹〈⟨❮˂')), '&#x2039;&#x3008;&#x27e8;&#x276e;&#x2c2;');
  });

  it('gives no task when the prompt leaves no room', () => {
    assert.equal(taskOf('x', 1000, 'p'.repeat(990)), undefined);
  });
});
