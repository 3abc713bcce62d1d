import fc from 'fast-check';
import { expect, test } from 'vitest';
import { errorOf } from '../../src/systems/jobs/horizon/failures.ts';
import { copyPayload } from '../../src/systems/jobs/horizon/jobs/retry.ts';
import { horizonPrefixFor, prefixOf, queuePrefixesFor } from '../../src/systems/jobs/horizon/prefixes.ts';

test.each([
  ['RuntimeException: not in stock in /app/Job.php:30\nStack trace:\n#0 {main}', 'RuntimeException: not in stock'],
  [
    'PDOException: gone in /a.php:1\nStack trace:\n#0 {main}\n\nNext QueryException: two\nlines in /b.php:2\nStack trace:\n#0',
    'QueryException: two\nlines',
  ],
  ['stopped in time', 'stopped in time'],
])('the error of %j is %j', (exception, error) => {
  expect(errorOf(exception)).toBe(error);
});

test('the default prefixes of one application lead to each other', () => {
  expect(queuePrefixesFor('my_shop_horizon:')).toEqual(['my_shop_database_', 'my-shop-database-']);
  expect(queuePrefixesFor('my_shop_horizon:').map(horizonPrefixFor)).toEqual(['my_shop_horizon:', 'my_shop_horizon:']);
  expect(['h:recent_failed_jobs', 'h:failed_jobs', 'h:recent_jobs'].map(prefixOf)).toEqual(['h:', 'h:', 'h:']);
});

test('a copy has as long to succeed as its original had, and its big numbers stay', () => {
  const payload =
    '{"uuid":"a","job":"H@call","retryUntil":1600,"data":{"id":1234567890123456789,"n":1.0},"attempts":3,"pushedAt":"1000.0"}';
  const copy = copyPayload(payload, 'a', 'b', 5000);
  expect(copy).toContain('{"id":1234567890123456789,"n":1.0}');
  expect(JSON.parse(copy)).toMatchObject({ id: 'b', uuid: 'b', attempts: 0, retry_of: 'a', retryUntil: 5600 });
});

test("a copy keeps any job's data, and nothing else is copied", () => {
  fc.assert(
    fc.property(fc.json(), (json) => {
      const copy = copyPayload(`{"job":"H@call","data":${json}}`, 'a', 'b', 5000);
      expect([copy.includes(`"data":${json}`), JSON.parse(copy).uuid, copyPayload(json, 'a', 'b', 5000)]).toEqual([
        true,
        'b',
        null,
      ]);
    }),
  );
});
