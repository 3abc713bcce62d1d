import fc from 'fast-check';
import { expect, test } from 'vitest';
import { UsageError } from '../../src/errors.ts';
import { parseLevel, parseSince } from '../../src/logs/options.ts';

const local = (text) => new Date(text).getTime();
const now = local('2027-01-15T00:10');

test('a level is a number, a name or the start of one', () => {
  expect(['4', 'ERROR', 'warn', 'crit', '9'].map(parseLevel)).toEqual([4, 4, 5, 3, 9]);
  for (const text of ['0', '10', 'loud', ' ']) expect(() => parseLevel(text)).toThrow('--level takes 1 to 9');
});

test('any --level is a level or a usage error', () => {
  fc.assert(
    fc.property(fc.oneof(fc.string(), fc.integer({ min: -2, max: 12 }).map(String)), (text) => {
      try {
        expect([1, 2, 3, 4, 5, 6, 7, 8, 9]).toContain(parseLevel(text));
      } catch (error) {
        expect(error).toBeInstanceOf(UsageError);
      }
    }),
  );
});

test.each([
  ['90s', now - 90_000],
  ['1h 30m', now - 5_400_000],
  ['0.5d', now - 43_200_000],
  ['0:05', local('2027-01-15T00:05')],
  ['23:50:10', local('2027-01-14T23:50:10')],
  ['2027-01-02', local('2027-01-02T00:00')],
  ['2027-01-02 03:05:06.007', local('2027-01-02T03:05:06.007')],
  ['2027-01-02T03:05:00+02:00', Date.UTC(2027, 0, 2, 1, 5)],
])('--since %s', (text, time) => expect(parseSince(text, now)).toBe(time));

test.each(['10', '25:00', '01/02/2027', '2027-02-30', '5ms', 'yesterday'])('--since %s is refused', (text) => {
  expect(() => parseSince(text, now)).toThrow('--since takes');
});

test('any --since is a time or a usage error', () => {
  const piece = fc.constantFrom(...'0159:-T .smhdZ', '2027-01-02');
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      try {
        expect(Number.isFinite(parseSince(pieces.join(''), now))).toBe(true);
      } catch (error) {
        expect(error).toBeInstanceOf(UsageError);
      }
    }),
  );
});
