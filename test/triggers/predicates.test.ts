import assert from 'node:assert/strict';
import fc from 'fast-check';
import { pythonJson } from '../../lib/python.ts';
import { parsePath, parseWhereKey, readPath, readValue } from '../../triggers/paths.ts';
import { compilePredicate } from '../../triggers/predicates.ts';

/** Those of the JSON texts whose value passes. */
const passing = (predicate, ...texts) => texts.filter((text) => compilePredicate(predicate)(readValue(text)));

describe('a predicate', () => {
  it('equals deeply, with true as 1 and 1.0, and never a string as a number', () => {
    assert.deepEqual(passing({ equals: 1 }, '1', '1.0', 'true', '"1"', '[1]', 'null'), ['1', '1.0', 'true']);
    assert.deepEqual(passing({ equals: {} }, '{}', '[]', '2.0', 'null'), ['{}']);
    assert.deepEqual(passing({ equals: { a: [0] } }, '{"a":[false]}', '{"a":[0],"b":1}', '{"a":{"0":0}}'), [
      '{"a":[false]}',
    ]);
  });

  it('exists unless null, an empty string or an empty list', () => {
    assert.deepEqual(passing({ exists: false }, 'null', '""', '[]', '0', '0.0', 'false', '{}'), ['null', '""', '[]']);
  });

  it('searches a value that is no string in its Python spelling', () => {
    assert.deepEqual(passing({ regex: '^2\\.0$' }, '2', '2.0', '2.00', '"2.0"'), ['2.0', '2.00', '"2.0"']);
    assert.deepEqual(passing({ regex: '993$' }, '9007199254740993', '9007199254740992'), ['9007199254740993']);
    assert.ok(compilePredicate({ regex: '^null$' })(undefined));
  });

  it('compares numbers and decimal text, and combines others', () => {
    const between = { all: [{ gte: 2 }, { not: { any: [{ gt: 3 }, { in: [2.5] }] } }] };
    assert.deepEqual(passing(between, '1', '2.0', '"3"', '2.5', '4', '"2x"', 'null', '[2]'), ['2.0', '"3"']);
  });
});

describe('a value', () => {
  it('is written back as Python would', () => {
    const text = '{"a":[1,2.0,1.50,-0.0,1e2,1e16,1e-7,NaN,-Infinity,12345678901234567890],"é":"2.0 \\" 🙂"}';
    assert.equal(
      pythonJson(readValue(text)),
      '{"a": [1, 2.0, 1.5, -0.0, 100.0, 1e+16, 1e-07, NaN, -Infinity, 12345678901234567890], "\\u00e9": "2.0 \\" \\ud83d\\ude42"}',
    );
  });

  it('is what JSON.parse gives, or else the text', () => {
    const pieces = fc.constantFrom(...'[]{}:,"\\-0. e'.split(''), '2.0', '1e3', '"a"', '"2.0"', '9007199254740993');
    const texts = fc.oneof(
      fc.json(),
      fc.array(pieces, { maxLength: 5 }).map((parts) => parts.join('')),
    );
    const plainly = (text) => {
      try {
        return JSON.parse(text);
      } catch {
        return text;
      }
    };
    fc.assert(
      fc.property(texts, (text) => assert.equal(JSON.stringify(readValue(text)), JSON.stringify(plainly(text)))),
      { seed: 1, numRuns: 1000 },
    );
  });
});

describe('a path', () => {
  const root = readValue('{"a": [{"line-items": 1, "x.y": 2}], "n": 2.0}');

  it('reaches keys and items, and gives null for any miss', () => {
    const read = (...paths) => paths.map((path) => readPath(root, path));
    assert.deepEqual(read('a[0].line-items', 'a[0]["x.y"]', 'a[*].line-items', 'nowhere[*]'), [1, 2, [1], null]);
    assert.deepEqual(readPath({ orders: [{ id: 1 }, { refund: null }] }, 'orders[*].refund'), []);
    assert.deepEqual(read('a[1].b', 'a.length', 'a.0', 'constructor', 'n.x'), [null, null, null, null, null]);
    for (const path of ['', 'a.', 'a..b', 'a[-1]', 'a b']) assert.throws(() => parsePath(path), /invalid path segment/);
  });

  it('starts with args or result in a where, where any other key is the name of an argument', () => {
    assert.deepEqual(parseWhereKey('result[0].id'), { part: 'result', steps: [0, 'id'] });
    for (const key of ['result', 'a.b', 'args[0]', 'result[name]'])
      assert.deepEqual(parseWhereKey(key), { part: 'args', steps: [key] });
  });
});
