import fc from 'fast-check';
import { expect, test } from 'vitest';
import { changesIn } from '../../src/logs/changes.ts';
import { fieldsOf } from '../../src/logs/fields.ts';
import { LogFilter } from '../../src/logs/filter.ts';
import { headlineOf, splitFields } from '../../src/logs/headline.ts';
import { PatternTable } from '../../src/logs/patterns.ts';
import { prefilterOf } from '../../src/logs/prefilter.ts';
import { RecentErrors } from '../../src/logs/recent-errors.ts';
import { fieldTerm, parseTerms, valueTerm } from '../../src/logs/terms.ts';
import { cleanText } from '../../src/text/clean.ts';
import { entry } from './entries.ts';

test.each([
  [
    'paid {"order":1234567890123456789,"sum":19.90,"n":2}',
    'paid',
    { order: '1234567890123456789', sum: '19.90', n: 2 },
  ],
  ['paid {"context":{"ids":[1,2.0],"ok":true}}', 'paid', { 'context.ids': '[1,2.0]', 'context.ok': true }],
  ['[2027-01-02 10:00:00] app.INFO: paid {"a":1} {"b":"\\u001b[2J"}', 'paid', { a: 1, b: '' }],
  ['time=2027-01-02T10:00:00Z level=warn msg="too slow" to="a \\"b\\"" n=1', 'too slow', { to: 'a "b"', n: '1' }],
  ['2027-01-02T10:00:00.000Z pid=1 tid=x jid=a1 INFO: done', 'done', { pid: '1', tid: 'x', jid: 'a1' }],
  ["2027-01-02 10:00:00 [info     ] paid      user='ann' n=1", 'paid', { user: 'ann', n: '1' }],
  ['paid (order=7, try=2)', 'paid (order=7, try=2)', { order: '7', try: '2' }],
  ['GET /cart?user=ann took 2 == 2', 'GET /cart?user=ann took 2 == 2', {}],
])('%s has its text and its fields', (message, text, fields) => {
  expect([splitFields({ message }).text, Object.fromEntries(fieldsOf(message))]).toEqual([text, fields]);
});

test('any message gives fields and a headline that are safe to print', () => {
  const piece = fc.constantFrom(' {"a":', '"', '}', '\\u001b', 'error=', ' ', '\n', '[', '1.0', 'ERROR', '__proto__=');
  fc.assert(
    fc.property(fc.array(piece, { size: 'medium' }), (pieces) => {
      const message = pieces.join('');
      const texts = [headlineOf(message), ...splitFields({ message }).fields.flat()];
      expect(texts.map((text) => cleanText(text))).toEqual(texts);
    }),
  );
});

const messages = [
  'paid {"jobId":568,"note":"a b"}',
  'sent job_id=568 request=9f8e7d6c5b',
  'paid {"context":{"jobId":"568"}}',
  'paid {"jobId":5680,"ms":568}',
  'job 568 traced as 9f8e7d6c5b',
];

test.each([
  ['jobId=568', [0, 1, 2]],
  ['jobId=^56', [0, 1, 2, 3]],
  ['paid jobId=568 !note=', [2]],
  ['jobId=5680 jobId=568 ms=\\d+', [3]],
  [fieldTerm('context.jobId', '568'), [0, 1, 2]],
  [fieldTerm('note', 'a b'), [0]],
  [fieldTerm('request', '9f8e7d6c5b'), [1, 4]],
  [valueTerm('568'), [0, 1, 2, 4]],
])('the filter %s selects by field', (typed, expected) => {
  const found = new LogFilter({ terms: parseTerms(typed) }).select(messages.map((message) => entry(message)));
  expect(found.map(({ message }) => messages.indexOf(message))).toEqual(expected);
});

test('a text that a regex matches passes its prefilter', () => {
  const piece = fc.constantFrom(
    'abc',
    'cab',
    'a',
    '|',
    '?',
    '*',
    '+',
    '{0,1}',
    '(',
    ')',
    '(?!',
    ' ',
    '\\s',
    '(a|cab)',
    '[ab]',
    '[',
    ']',
    '\\b',
    '\\x61',
    '\\(',
    '^',
  );
  const text = fc.array(fc.constantFrom('abc', 'ab', 'c', 'a', ' ', '(')).map((parts) => parts.join(''));
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 6 }), fc.array(text, { minLength: 5 }), (pieces, texts) => {
      let regex;
      try {
        regex = new RegExp(pieces.join(''));
      } catch {
        return;
      }
      const required = prefilterOf(pieces.join('')) ?? /^/;
      expect(texts.filter((text) => regex.test(text) && !required.test(text))).toEqual([]);
    }),
    { numRuns: 2000, seed: 1 },
  );
  const raw = ['\x1b[31morder\x1b[0m\t123', '{"msg":"order\\t456"}', 'order 789', 'refused'];
  expect(raw.map((line) => prefilterOf('order  (123|456)|(a.*b)?refused').test(line))).toEqual([
    true,
    true,
    false,
    true,
  ]);
});

test('a pattern is new only if the log shows the time before it, and new ones sort first', () => {
  const table = new PatternTable();
  for (let time = 0; time < 100_000; time += 1000) table.add(entry(`job ${time} done`, { time, service: 'pay' }));
  table.add(entry('no such column total', { time: 70_000, level: 4, service: 'pay' }));
  const listAfter = (startedAt, findings = []) => {
    const services = [{ name: 'pay', label: 'pay', names: ['pay'], workers: [{ startedAt }] }];
    return table.list(changesIn({ services, findings })).map(({ template, newSince }) => [template, newSince]);
  };
  const old = ['job <*> done', null];
  expect(listAfter(60_000)).toEqual([['no such column total', 'a worker was replaced'], old]);
  expect(listAfter(-1, [{ scope: 'service', subject: 'pay', since: 75_000 }])[0][1]).toBe('a finding began');
  for (const startedAt of [-1, 90_000]) expect(listAfter(startedAt)).toEqual([old, ['no such column total', null]]);
});

test('a pattern holds exactly the entries that it counts', () => {
  const entries = [
    ...['ann', 'bob', 'eve'].map((name) => entry(`login of user ${name} refused`)),
    entry('login of user ann refused', { level: 4 }),
    ...['timeout after 1s', 'timeout after 2s', 'disk full'].map((error) => entry(`job failed {"error":"${error}"}`)),
  ];
  const table = new PatternTable();
  for (const one of entries) table.add(one);
  const held = (keeps) => new LogFilter({ terms: [], keeps }).select(entries).length;
  expect(table.list().map(({ template, count, has }) => [template, count, held(has)])).toEqual([
    ['login of user <*> refused', 3, 3],
    ['job failed: timeout after <*>', 2, 2],
    ['login of user <*> refused', 1, 1],
    ['job failed: disk full', 1, 1],
  ]);
});

test("a service's commonest error is one of its own, and recent", () => {
  const errors = new RecentErrors();
  const add = (count, message, more) => {
    for (let at = 0; at < count; at++)
      errors.add(entry(`${message} ${at}`, { level: 4, service: 'pay', time: 1e6, ...more }));
  };
  add(9, 'old', { time: 0 });
  add(9, 'other', { service: 'web' });
  add(9, 'fine', { level: 7 });
  add(3, 'declined');
  add(1, 'rare');
  expect(['pay', 'mail'].map((name) => errors.commonest({ services: [name] }, 1e6))).toEqual(['declined <*>', null]);
});
