// biome-ignore-all lint/suspicious/noControlCharactersInRegex: they are what must not get through
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { UsageError } from '../../src/errors.ts';
import { RateMeter } from '../../src/rate-meter.ts';
import { cleanName, cleanText } from '../../src/text/clean.ts';
import { formatBytes, formatCount, formatDuration, formatRate } from '../../src/text/format.ts';
import { parseAddress } from '../../src/transports/address.ts';

const stringOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 40 });

describe('text from the wire', () => {
  test.each([
    ['\x1b[31mred\x1b[0m', 'red'],
    ['a\x1b]52;c;c2VjcmV0\x07b', 'ab'],
    ['a\x1b]0;never closed\nnext', 'a\nnext'],
    ['one\r\ntwo\tthree\0', 'one\ntwo  three\ufffd'],
    ['日本語 🐝', '日本語 🐝'],
  ])('%j reads %j', (text, clean) => expect(cleanText(text)).toBe(clean));

  test('a long text is cut, and says so', () => {
    expect(cleanText('x'.repeat(30), 10)).toBe('xxxxxxxxxx… [20 more characters cut]');
  });

  test('no control character gets through, and cleaning twice changes nothing', () => {
    fc.assert(
      fc.property(
        stringOf('\x1b', '[', ']', '\x9b', '\x07', '\\', 'm', '0', '\n', '\r', 'P', '\u202e', 'é'),
        (text) => {
          expect(cleanName(text)).not.toMatch(/[\0-\x1f\x7f-\x9f\u202e]/);
          expect(cleanText(cleanText(text))).toBe(cleanText(text));
        },
      ),
    );
  });
});

describe('source URLs', () => {
  test.each([
    [
      'redis://:p@ss/w#rd@host:6380/2?prefix=a',
      { username: null, password: 'p@ss/w#rd', endpoints: [{ host: 'host', port: 6380 }], path: '/2' },
    ],
    [
      'MQTT://u:100%25%@a,[::1]:1884',
      {
        scheme: 'mqtt',
        password: '100%%',
        endpoints: [
          { host: 'a', port: null },
          { host: '::1', port: 1884 },
        ],
      },
    ],
    ['supervisor:///run/me@work.sock', { username: null, endpoints: [], path: '/run/me@work.sock' }],
    ['supervisor://u:p@/run/s.sock', { password: 'p', path: '/run/s.sock' }],
    ['mqtt://host?salt=a%40b', { username: null, label: 'mqtt://host' }],
  ])('%s', (url, parts) => expect(parseAddress(url)).toMatchObject(parts));

  test('a password that reads as a host and a query is refused', () => {
    expect(() => parseAddress('redis://user:pa@ss?word=1@host')).toThrow('ambiguous; write "?" in a password as %3F');
  });

  test('an escaped password comes back whole', () => {
    fc.assert(
      fc.property(fc.string({ unit: 'grapheme', minLength: 1 }), (password) => {
        expect(parseAddress(`redis://user:${encodeURIComponent(password)}@host`)).toMatchObject({
          password,
          label: 'redis://host',
        });
      }),
    );
  });

  test('an unescaped password reaches no label and no error', () => {
    const noise = stringOf('@', ':', '/', '?', '#', '=', '%', ',', 'a', '1');
    fc.assert(
      fc.property(noise, noise, (before, after) => {
        let shown;
        try {
          const address = parseAddress(`redis://user:${before}SECRET${after}@host:6379`);
          shown = `${address.label} ${[...address.params.keys()]}`;
        } catch (error) {
          expect(error).toBeInstanceOf(UsageError);
          shown = error.message;
        }
        expect(shown).not.toContain('SECRET');
      }),
    );
  });
});

test('figures read as people expect', () => {
  expect([0, 0.01, 9.96, 99.97, 2342.4, null].map(formatRate)).toEqual(['0.0', '<0.1', '10.0', '100', '2,342', '-']);
  expect([1234567, 999].map(formatCount)).toEqual(['1,234,567', '999']);
  expect([0, 1536, 50 * 2 ** 20].map(formatBytes)).toEqual(['0B', '1.5K', '50M']);
  expect([59_999, 84_000, 90_000_000].map(formatDuration)).toEqual(['59s', '1m 24s', '1d 1h']);
});

test('a counter that is reset gives no rate, rather than a negative one', () => {
  const meter = new RateMeter();
  expect([100, 110, 120, 3, 13].map((total, second) => meter.add(total, second * 1000))).toEqual([
    null,
    10,
    10,
    null,
    10,
  ]);
});
