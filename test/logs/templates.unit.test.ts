import fc from 'fast-check';
import { expect, test } from 'vitest';
import { groupByTemplate, maxTemplates } from '../../src/text/templates/templates.ts';
import { hashWithoutNumbers, wordsOf } from '../../src/text/templates/words.ts';

const grouped = (lines) =>
  groupByTemplate(lines, (line) => line).map(({ template, items }) => [template, items.length]);
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

let seed = 1;
function randomWord(alphabet = 'abcdefghijklmnopqrstuvwxyz') {
  return times(9, () => {
    seed = (seed * 48_271) % 2_147_483_647;
    return alphabet[seed % alphabet.length];
  }).join('');
}

test.each([
  ['charge 88213 failed: timeout after 400ms', 'charge <*> failed: timeout after <*>'],
  ['sent 2048 bytes (2.0 KB) to smtp.example.com:25', 'sent <*> bytes to <*>'],
  ['no such file /var/spool/a.txt', 'no such file <*>'],
  ['GET https://shop.example/cart?user=ann failed', 'GET <*> failed'],
  ['mail to ann@example.com bounced on Mon Jan  4 03:00:01 2027', 'mail to <*> bounced on <*>'],
  ['TypeError: boom\n    at work (/app/w.js:1:2)', 'TypeError: boom'],
  ['注文 17 が失敗しました', '注文 <*> が失敗しました'],
])('%s has the template %s', (line, template) => {
  expect(grouped([line])).toEqual([[template, 1]]);
});

test('random ids make one group, with or without digits, and the rare line keeps its own', () => {
  const flood = times(333, () => `HTTP 410 Gone for endpoint ep_${randomWord('abcdefghijklmnopqrstuvwxyzABCDEF012')}`);
  expect(grouped([...flood, 'HTTP 500 Broken for endpoint ep_1'])).toEqual([
    ['HTTP <*> Gone for endpoint <*>', 333],
    ['HTTP <*> Broken for endpoint <*>', 1],
  ]);
  expect(grouped(times(50, () => `moved ${randomWord()} into ${randomWord()} at last`))).toEqual([
    ['moved <*> into <*> at last', 50],
  ]);
});

test('names are variables, and outcomes are not', () => {
  const logins = ['ann', 'bob', 'eve'].map((name) => `login for user ${name} refused`);
  expect(grouped(logins)).toEqual([['login for user <*> refused', 3]]);
  const outcomes = ['started', 'finished', 'failed', 'retried', 'done', 'TimeoutError'];
  expect(grouped(outcomes.map((word) => `the job 7 ${word}`))).toHaveLength(6);
});

test('lines that never repeat make a bounded number of groups, and do not hide one that does', () => {
  const lines = times(3 * maxTemplates, (at) =>
    at > 2 * maxTemplates && at % 100 === 0 ? 'disk full' : times(4, () => randomWord()).join(' '),
  );
  const groups = grouped(lines);
  expect(groups.length).toBeLessThanOrEqual(maxTemplates + 1);
  expect(groups).toContainEqual(['disk full', 19]);
  expect(groups.reduce((sum, [, count]) => sum + count, 0)).toBe(lines.length);
});

test('lines with the same hash have the same words', () => {
  const line = fc.array(fc.constantFrom('a', 'B', '1', '22', ' ', '=', '/', '.', 'é', '\n'), { maxLength: 5 });
  const seen = new Map();
  fc.assert(
    fc.property(line, (pieces) => {
      const text = pieces.join('');
      const hash = hashWithoutNumbers(text);
      expect(wordsOf(text)).toEqual(seen.get(hash) ?? wordsOf(text));
      seen.set(hash, wordsOf(text));
    }),
    { numRuns: 3000, seed: 1 },
  );
});
