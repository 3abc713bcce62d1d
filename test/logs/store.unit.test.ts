import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LogStore } from '../../src/logs/store.ts';
import { entry } from './entries.ts';

const name = fc.option(fc.constantFrom('a', 'b', 'null', '', '日本'));
const anyEntry = fc.record({
  time: fc.double({ min: 0, max: 2e12, noNaN: true }),
  level: fc.integer({ min: 1, max: 9 }),
  service: fc.constantFrom('mail', 'Shop::Cart'),
  host: name,
  pool: name,
  pid: fc.option(fc.nat(2)),
  message: fc.string({ unit: 'binary' }),
});

test('gives back each entry as it came, from open and sealed chunks', () => {
  fc.assert(
    fc.property(fc.array(anyEntry, { minLength: 1, maxLength: 30 }), fc.nat(1100), (entries, padding) => {
      const store = new LogStore();
      for (const each of entries) store.append(each);
      for (let count = 0; count < padding; count++) store.append(entry('padding'));
      expect(entries.map((_, sequence) => store.get(sequence))).toEqual(entries);
    }),
  );
});

test('keeps the newest entries under their own numbers, and counts the dropped', () => {
  const store = new LogStore({ entries: 3000, bytes: Infinity });
  for (let index = 0; index < 10_000; index++) store.append(entry(`line ${index}`));
  expect([store.first, store.end, store.size]).toEqual([7000, 10_000, 3000]);
  const messages = [6999, 7000, 9999, 10_000].map((sequence) => store.get(sequence)?.message);
  expect(messages).toEqual([undefined, 'line 7000', 'line 9999', undefined]);
});

test.each([
  ['long lines', (index) => entry(`${index}`.padEnd(10_000, '語'))],
  ['ever new names', (index) => entry('', { service: `${index}`.padEnd(10_000, 'x') })],
])('the byte cap holds against %s', (_, make) => {
  const store = new LogStore({ entries: 1_000_000, bytes: 4_000_000 });
  for (let index = 0; index < 3000; index++) store.append(make(index));
  expect(store.size).toBeLessThanOrEqual(200);
  expect(store.size).toBeGreaterThan(150);
  expect(store.get(store.first)).toEqual(make(store.first));
});
