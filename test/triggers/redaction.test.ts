import assert from 'node:assert/strict';
import fc from 'fast-check';
import { pythonJson, pythonRepr } from '../../lib/python.ts';
import { hideSecrets } from '../../triggers/redaction.ts';

const SPELLINGS = [
  (text) => text,
  encodeURIComponent,
  (text) => encodeURIComponent(encodeURIComponent(text)),
  (text) => new URLSearchParams({ v: text }).toString().slice(2),
  (text) => JSON.stringify(text).slice(1, -1),
  (text) => pythonJson(text).slice(1, -1),
  (text) => pythonRepr(text).slice(1, -1),
  (text) => text.replace(/[<>&"']/g, (character) => `&#x${character.charCodeAt(0).toString(16)};`),
];

describe("a secret in a site's text", () => {
  it('is hidden however it was escaped', () => {
    const unit = fc.constantFrom(...'aZ09 &<>"\'\\/%+=$.*([é😀');
    const secrets = fc.string({ unit, minLength: 4, maxLength: 200, size: 'max' });
    const property = fc.property(secrets, fc.constantFrom(...SPELLINGS), (middle, spell) => {
      const secret = `k${middle}k`;
      const hidden = hideSecrets(`got ${spell(secret)}!`, [secret]);
      assert.match(hidden, /^got (\[secret\])+!$/);
    });
    fc.assert(property, { seed: 13, numRuns: 60 });
  });

  it('leaves other words whole when it is short or empty', () => {
    assert.equal(hideSecrets('no one is on', ['on', '']), 'no one is [secret]');
  });
});
