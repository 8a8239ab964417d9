import assert from 'node:assert/strict';
import fc from 'fast-check';
import { pythonRandom } from '../../lib/python.ts';
import { nextOpening } from '../../triggers/time/hours.ts';
import { formatInstant, parseDuration, parseInstant, SECOND } from '../../triggers/time/instants.ts';

describe('time', () => {
  it('reads durations without years or months', () => {
    const seconds = ['PT0S', 'P1W2DT3H4M5.5S', 'PT90M', 'P1DT'].map((text) => parseDuration(text) / SECOND);
    assert.deepEqual(seconds, [0, 788_645.5, 5400, 86_400]);
    for (const text of ['', 'P', 'PT', 'P1M', 'P1Y', 'PT1.5H', '-PT1S', '1h'])
      assert.throws(() => parseDuration(text), /ISO-8601/, text);
  });

  it('reads instants that exist and have an offset', () => {
    assert.equal(formatInstant(parseInstant('2031-03-03T00:30:00.25+01:00')), '2031-03-02T23:30:00.250000Z');
    for (const text of ['2031-02-29T08:00:00Z', '2031-03-03T24:00:00Z', '2031-03-03T08:00Z', '2031-03-03T08:00:00'])
      assert.throws(() => parseInstant(text), /RFC 3339/, text);
  });

  it('reads back any instant that it writes, to the microsecond', () => {
    fc.assert(
      fc.property(fc.maxSafeInteger(), (instant) => parseInstant(formatInstant(instant)) === instant),
      { seed: 1 },
    );
  });

  it("draws Python's random intervals, also when it resumes part of the way", () => {
    const interval = (draw) => (-Math.log(1 - draw()) * 2400).toFixed(6);
    const draw = pythonRandom(30);
    assert.deepEqual([draw, draw, pythonRandom(30, 1)].map(interval), ['1858.882035', '819.262031', '819.262031']);
  });
});

describe('working hours', () => {
  const opening = (hours, now) => formatInstant(nextOpening(hours, parseInstant(now)));

  it('include their start and not their end', () => {
    const hours = { start: '09:00', end: '17:00', utc_offset: '-05:30', days: ['mon', 'fri'] };
    assert.equal(opening(hours, '2031-03-03T09:00:00-05:30'), '2031-03-03T14:30:00Z');
    assert.equal(opening(hours, '2031-03-03T17:00:00-05:30'), '2031-03-07T14:30:00Z');
  });

  it('belong to the day on which they start', () => {
    const nights = { start: '22:00', end: '06:00', days: ['mon'] };
    assert.equal(opening(nights, '2031-03-03T05:00:00Z'), '2031-03-03T22:00:00Z');
    assert.equal(opening(nights, '2031-03-04T05:00:00Z'), '2031-03-04T05:00:00Z');
  });

  it('start when the clocks jump past their start, and at its first reading when they go back', () => {
    const denver = (start, end) => ({ start, end, time_zone: 'America/Denver' });
    assert.equal(opening(denver('02:30', '04:00'), '2031-03-09T07:00:00Z'), '2031-03-09T09:00:00Z');
    assert.equal(opening(denver('02:10', '02:50'), '2031-03-09T07:00:00Z'), '2031-03-10T08:10:00Z');
    assert.equal(opening(denver('01:30', '04:00'), '2031-11-02T06:00:00Z'), '2031-11-02T07:30:00Z');
    assert.equal(opening(denver('09:00', '17:00'), '2031-11-02T06:00:00Z'), '2031-11-02T16:00:00Z');
  });
});
