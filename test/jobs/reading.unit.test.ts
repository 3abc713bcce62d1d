import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JobFilter, requiredText } from '../../src/operations/jobs/query.ts';
import { serializedToJson } from '../../src/protocols/laravel/serialized.ts';
import { BulkReads } from '../../src/systems/kit/bulk-reads.ts';
import { readMoving } from '../../src/systems/kit/moving-pages.ts';
import { Pager } from '../../src/systems/kit/pager.ts';
import { maskSecrets } from '../../src/text/mask-values.ts';

async function readWhile(list, move, length) {
  const given = [];
  const fetch = async (first, last) => {
    move();
    return list.slice(first, last + 1);
  };
  const pager = new Pager(new BulkReads(), (item) => item.length, 40);
  for await (const { items } of readMoving(pager, { fetch, keyOf: (item) => item, length })) given.push(...items);
  return given;
}

const change = fc.record({
  kind: fc.constantFrom('take', 'add', 'requeue', 'remove', 'insert', 'none'),
  count: fc.oneof(fc.nat(5), fc.nat(150)),
  at: fc.nat(600),
});

test('however a set moves while it is read, each item that stays is given once, in order', async () => {
  await fc.assert(
    fc.asyncProperty(fc.nat(600), fc.array(change, { maxLength: 40, size: 'max' }), async (length, changes) => {
      let made = 0;
      const make = (count) => Array.from({ length: count }, () => `job ${made++}`);
      const list = make(length);
      const before = [...list];
      const pending = [...changes];
      // Only a list, into whose middle nothing comes, is read up to its length.
      const measure = changes.some(({ kind }) => kind === 'insert') ? undefined : async () => list.length;
      const given = await readWhile(
        list,
        () => {
          const { kind, count = 0, at = 0 } = pending.shift() ?? {};
          if (kind === 'take') list.splice(0, count);
          if (kind === 'add') list.push(...make(count));
          if (kind === 'requeue') list.unshift(...make(count));
          if (kind === 'remove') list.splice(at, count);
          if (kind === 'insert') list.splice(at, 0, ...make(count));
        },
        measure,
      );
      const stayed = new Set(before.filter((item) => list.includes(item)));
      expect(given.filter((item) => stayed.has(item))).toEqual([...stayed]);
      expect(new Set(given).size).toBe(given.length);
    }),
  );
});

test('identical items are all counted, and hide no other item while the list moves', async () => {
  const make = () => Array.from({ length: 900 }, (_, at) => (at % 7 === 0 ? `job ${at}` : 'junk'));
  expect(await readWhile(make(), () => {})).toEqual(make());
  const list = make();
  const given = await readWhile(list, () => list.splice(0, 3));
  expect(given).toEqual(expect.arrayContaining(list.filter((item) => item !== 'junk')));
});

test('whatever a regex matches holds the text that is taken as required', () => {
  const piece = fc.constantFrom(...'a b ab 1 - . ? * + {0,1} {2} \\d \\. \\\\ \\b \\x61 ^ $ | (b) [a1]'.split(' '));
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 5 }), fc.stringMatching(/^[ab1.\\-]{0,6}$/), (pieces, text) => {
      const source = pieces.join('');
      let regex = /$^/;
      try {
        regex = new RegExp(source);
      } catch {
        fc.pre(false);
      }
      if (regex.test(text)) expect(text).toContain(requiredText(source));
    }),
    { numRuns: 3000 },
  );
  expect(requiredText('"order":\\s*4127-b')).toBe('4127-b');
});

test.each([
  ['{"user":"ann","Password":"a\\"b","n":1.0}', '{"user":"ann","Password":"***","n":1.0}'],
  ['[{"api_key":12,"credentials":{"a":["}"]},"token":null}]', '[{"api_key":"***","credentials":"***","token":null}]'],
  ['{"body":"{\\"accessToken\\":\\"a\\\\\\"b\\",\\"id\\":7}"}', '{"body":"{\\"accessToken\\":\\"***\\",\\"id\\":7}"}'],
  ['["https://ann:pw@host/?token=abc&id=7"]', '["https://ann:***@host/?token=***&id=7"]'],
  ['{"secret"=>"abc", :id=>7}', '{"secret"=>"***", :id=>7}'],
  ['a:1:{s:8:"password";s:3:"abc";}', 'a:1:{s:8:"password";s:3:"***";}'],
  ['Authorization: Bearer abc\nid: 7', 'Authorization: ***\nid: 7'],
  ['{"db_pass":"abc","author":"ann"}', '{"db_pass":"***","author":"ann"}'],
  ['{"password":"cut off he', '{"password":"***"'],
  ['{"passenger":"ann","note":"token:"}', '{"passenger":"ann","note":"token:"}'],
])('%s is masked as %s', (text, masked) => {
  expect(maskSecrets(text)).toBe(masked);
});

test('masked JSON is JSON, and an error keeps its words', () => {
  fc.assert(
    fc.property(fc.jsonValue(), fc.boolean(), (value, isNested) => {
      const inner = { secret: ['private-argument', value], id: 7 };
      const masked = JSON.parse(maskSecrets(JSON.stringify(isNested ? [JSON.stringify(inner)] : [inner])))[0];
      expect(isNested ? JSON.parse(masked) : masked).toEqual({ secret: '***', id: 7 });
    }),
  );
  expect(maskSecrets('Invalid token: expired (token=abc)', 'prose')).toBe('Invalid token: expired (token=***)');
});

test.each([
  ['db_password: hunter2, access_token: abc', 'db_password: ***, access_token: ***'],
  ['Authorization: Bearer abc', 'Authorization: ***'],
  [
    'mysql --password hunter2 --api-key \'a b\' --db-secret "a b" -v',
    'mysql --password *** --api-key *** --db-secret *** -v',
  ],
  ['["run --password ","next --token \\"a\\""]', '["run --password ","next --token ***"]'],
  ['denied (using password: YES) in Password::Reset', null],
  ['ResetPassword: done; mysql --password --verbose', null],
])('the message %s is masked as %s', (text, masked) => {
  expect(maskSecrets(text, 'prose')).toBe(masked ?? text);
});

test('a serialised PHP object is read as text, and anything else gives JSON or nothing', () => {
  const job =
    'O:3:"Job":3:{s:7:"\0*\0name";s:5:"é";}x";s:3:"ids";a:2:{i:0;i:9007199254740993;i:1;N;}s:1:"m";O:1:"M":1:{s:1:"b";b:1;}}';
  expect(serializedToJson(job.replace('s:5:', 's:6:'))).toBe(
    '{"name":"é\\";}x","ids":[9007199254740993,null],"m":{"(class)":"M","b":true}}',
  );
  expect(serializedToJson(job)).toBeNull();
  expect(serializedToJson('a:1:{i:0;'.repeat(100_000))).toBeNull();
  const piece = fc.constantFrom(
    'a:1:{',
    'a:2:{',
    'O:1:"A":1:{',
    'i:0;',
    'i:01-;',
    'd:INF;',
    's:1:"x";',
    'N;',
    'r:1;',
    '}',
  );
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      expect(() => JSON.parse(serializedToJson(pieces.join('')) ?? '0')).not.toThrow();
    }),
  );
});

test('an order number is not found by chance inside random ids', () => {
  const ids = ['0bfa348ad881239b270a25d5', '3f288123-4f89-11d3-9a0c-0305e82c3301', '88123', 'order-88123'];
  const jobs = ids.map((id) => ({ id, name: 'Job', error: null, arguments: null }));
  const found = (match) => new JobFilter({ match }).apply('waiting', jobs).map(({ id }) => id);
  expect([found('88123'), found('d88123')]).toEqual([['88123', 'order-88123'], [ids[0]]]);
});
