import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LogFilter } from '../../src/logs/filter.ts';
import { parseTerms } from '../../src/logs/terms.ts';
import { guarded, Pattern, PatternError } from '../../src/text/pattern.ts';
import { entry, messagesOf } from './entries.ts';

const entries = [
  entry('Gateway timed out', { level: 4, service: 'shop-cart', time: 1 }),
  entry('connection refused', { level: 5, host: 'app-2', pid: 42, time: 2 }),
  entry('healthcheck ok', { host: null, pool: null, pid: null, time: 3 }),
  entry('a != b', { service: 'mail-worker', pool: 'batch', host: 'db', time: 4 }),
];
const select = (text, rest = {}) => new LogFilter({ terms: parseTerms(text), ...rest }).select(entries);

test.each([
  ['', [1, 2, 3, 4]],
  ['TIMED out|refused', [1, 2]],
  ['app-2', [2]],
  ['message:app-2', []],
  ['!connection refused', [1, 3, 4]],
  ['!batch', [1, 2, 3]],
  ['host:app', [1, 2]],
  ['host:^app-1$ host:db', [1, 4]],
  ['host:app refused', [2]],
  ['e !health !service:cart pool:web', [2]],
  ['!host:.', [3]],
  ['a != b', [4]],
  ['service:Shop::Cart::Worker', [1]],
  ['host:', [1, 2, 3, 4]],
  ['.*refused', [2]],
])('the filter %j', (text, times) => {
  expect(select(text).map(({ time }) => time)).toEqual(times);
});

test.each([
  [{ level: 5 }, [1, 2]],
  [{ since: 3 }, [3, 4]],
  [{ only: { services: ['mail'] } }, [2, 3]],
  [{ only: { services: ['Shop::Cart::Worker'] } }, [1]],
  [{ only: { workers: [{ host: 'app-2', pid: 42 }], pools: ['batch'] } }, [2, 4]],
  [{ only: { workers: [{ host: null, pid: null }] } }, []],
])('the query %j', (query, times) => {
  expect(select('', query).map(({ time }) => time)).toEqual(times);
});

test('highlights are in order, merged, and never empty', () => {
  const filter = new LogFilter({ terms: parseTerms('cde|x* message:bcd !f host:a') });
  expect(filter.ranges(['abcdef BCD', ''])).toEqual([
    [
      [1, 5],
      [7, 10],
    ],
    [],
  ]);
});

test('any typed text compiles or is refused by name', () => {
  const piece = fc.constantFrom('!', ' ', 'host:', 'message:', '(', ')', '\\', '.*', 'a', '::', '?', '\n', '語');
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      try {
        expect(entries).toEqual(expect.arrayContaining(select(pieces.join(''))));
      } catch (error) {
        expect(error).toBeInstanceOf(PatternError);
        expect(error.message).toMatch(/^\/.*\/ is not a valid regex: .+$/);
      }
    }),
  );
});

test('a runaway regex is stopped, and it is the one named', () => {
  const patterns = [new Pattern('fine'), new Pattern('(a+)+$')];
  const run = () => guarded(() => patterns.map((pattern) => pattern.test(`${'a'.repeat(60)}!`)));
  expect(run).toThrow('/(a+)+$/ was stopped');
});

test('a leading .* is no runaway on the longest lines', () => {
  const long = Array.from({ length: 50 }, () => entry('x'.repeat(65_536)));
  expect(messagesOf(new LogFilter({ terms: parseTerms('.*needle') }).select([...long, entry('needle')]))).toEqual([
    'needle',
  ]);
});
