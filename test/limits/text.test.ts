import fc from 'fast-check';
import { expect, test } from 'vitest';
import { cleanText } from '../../src/text/clean.ts';
import { parseFields } from '../../src/text/wire.ts';

test('however often a text is cut, what is kept and what is counted add up to its length', () => {
  const text = fc.string({ unit: fc.constantFrom('x', '蜂', '🐝'), size: 'medium' });
  fc.assert(
    fc.property(text, fc.array(fc.nat(120)), (whole, limits) => {
      const [, kept, count = 0] = /^(.*?)(?:… \[(\d+) more characters cut\])?$/.exec(
        limits.reduce((shorter, limit) => cleanText(shorter, limit), whole),
      );
      expect([whole.startsWith(kept), kept.isWellFormed(), kept.length + Number(count)]).toEqual([
        true,
        true,
        whole.length,
      ]);
      expect(kept.length).toBeLessThanOrEqual(Math.min(...limits));
    }),
  );
});

test('a message may hold 2,000,000 values, and brackets in its text are none', () => {
  const withValues = (count) => parseFields(`{"a":[${'0,'.repeat(count - 2)}0]}`) !== null;
  expect([2_000_000, 2_000_001].map(withValues)).toEqual([true, false]);
  expect(parseFields(JSON.stringify({ a: '\\', b: '"[{,'.repeat(1_000_000) }))).not.toBeNull();
});
