import assert from 'node:assert/strict';
import fc from 'fast-check';
import { parseOrRefuse, Refusal } from '../../lib/issues.ts';
import { readValue } from '../../triggers/paths.ts';
import { templatedObject } from '../../triggers/schema/fields.ts';
import { pickValues, placeholdersIn, render, renderTarget, TemplateError } from '../../triggers/templates.ts';

/** As a fire gets them: picked from the call, and stored as JSON. */
const valuesFor = (template, args) => JSON.parse(JSON.stringify(pickValues(placeholdersIn(template), { args })));
const fill = (template, args) => JSON.parse(JSON.stringify([render(template, valuesFor(template, args))]))[0];

describe('a template', () => {
  it('keeps the type of a whole value, and writes an embedded one as Python would', () => {
    const args = readValue('{"list": [1, true, "é"], "price": 20.0, "id": 9007199254740993}');
    assert.deepEqual(fill(['${args.list}', '=${args.list}', '${args.price}', '$${args.price}', '#${args.id}'], args), [
      [1, true, 'é'],
      '=[1, true, "\\u00e9"]',
      20,
      '$20.0',
      '#9007199254740993',
    ]);
    assert.throws(() => fill('${args.id}', args), /beyond 2\^53/);
  });

  it('gives a whole binding as text, and leaves an unknown name as written', () => {
    const values = { n: 42, yes: true, id: readValue('9007199254740993'), row: { a: null } };
    assert.deepEqual(render(['${n}', '${yes}', '-${yes}', '${id}', '${row}', '${other}', '${constructor}'], values), [
      ...['42', 'True', '-true', '9007199254740993', "{'a': None}", '${other}', '${constructor}'],
    ]);
  });

  it('drops an optional value that is missing, and fails on a required one', () => {
    const template = {
      gone: '${args.x?}',
      list: ['${args.x?}', '${args.zero?}'],
      text: 'a${args.x?}b',
      '${args.x}': 1,
    };
    assert.deepEqual(fill(template, { x: null, zero: 0 }), { list: [0], text: 'ab', '${args.x}': 1 });
    assert.throws(() => fill('a ${args.x}', {}), { message: 'unresolved placeholder ${args.x}' });
  });

  it('stores only the values that it names', () => {
    assert.deepEqual(valuesFor({ to: '${args.to} ${bound}' }, { to: 'ann', password: 'x' }), { 'args.to': 'ann' });
  });

  it('puts any text in once and unchanged, also in a URL', () => {
    const texts = fc.oneof(fc.string({ unit: 'grapheme' }), fc.constantFrom('${args.b}', '$&', '/../?a=b#'));
    fc.assert(
      fc.property(texts, (a) => {
        assert.deepEqual(fill(['${args.a}', '<${args.a}>${args.b}'], { a, b: '!' }), [a, `<${a}>!`]);
        const url = new URL(renderTarget('/to/x${args.a}', { q: '${args.a}' }, { 'args.a': a }), 'http://shop');
        assert.deepEqual(url.pathname.split('/').map(decodeURIComponent), ['', 'to', `x${a}`]);
        assert.deepEqual([...url.searchParams], [['q', a]]);
      }),
      { seed: 1, numRuns: 200 },
    );
  });

  it('is refused at registration, or gives a value or a template error, whatever it and the call hold', () => {
    const inner = fc.array(fc.constantFrom(...'args result .a [0] [*] ["a"] ? . [ $ { } é __proto__'.split(' ')), {
      maxLength: 3,
    });
    const piece = fc.oneof(
      inner.map((parts) => `\${${parts.join('')}}`),
      inner.map((parts) => `\${args${parts.join('')}}`),
      fc.string({ maxLength: 2 }),
    );
    const args = fc.record({ a: fc.jsonValue({ maxDepth: 2 }) });
    let filled = 0;
    fc.assert(
      fc.property(fc.array(piece, { maxLength: 3 }), args, (pieces, given) => {
        const template = { text: pieces.join('') };
        try {
          fill(parseOrRefuse(templatedObject, template), given);
          filled++;
        } catch (error) {
          if (!(error instanceof Refusal || error instanceof TemplateError)) throw error;
        }
      }),
      { seed: 1, numRuns: 1000 },
    );
    assert.ok(filled > 100);
  });
});
