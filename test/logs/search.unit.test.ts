import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { LogSearch } from '../../src/logs/search.ts';
import { LogStore } from '../../src/logs/store.ts';
import { parseTerms } from '../../src/logs/terms.ts';
import { eventually } from '../support/processes.ts';
import { entry } from './entries.ts';

function setUp(messages, limits = undefined) {
  const store = new LogStore(limits);
  for (const message of messages) store.append(typeof message === 'string' ? entry(message) : message);
  const onProgress = vi.fn();
  const search = new LogSearch(store, onProgress);
  const type = async (text, rest = {}) => {
    search.update({ terms: parseTerms(text), ...rest });
    await eventually(() => search.done);
    return search.from(0, Infinity);
  };
  return { store, search, type, onProgress };
}

test('agrees with a plain scan through appends, drops and changes of filter', () => {
  const step = fc.oneof(fc.nat(1500), fc.constantFrom('', '7$', '^1', '12'));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 8 }), (steps) => {
      const { store, search } = setUp([], { entries: 2000, bytes: Infinity });
      let regex = '';
      const update = () => search.update({ terms: parseTerms(`message:${regex}`) });
      for (const next of steps) {
        if (typeof next === 'string') regex = next;
        else for (let count = 0; count < next; count++) store.append(entry(String(store.end)));
        update();
      }
      while (!search.done) update();
      search.close();
      const kept = Array.from({ length: store.size }, (_, index) => store.first + index);
      expect(search.from(0, Infinity).join()).toBe(kept.filter((number) => new RegExp(regex).test(number)).join());
    }),
  );
});

test('pages by sequence number', async () => {
  const { search, type } = setUp(['x', 'o', 'x', 'x', 'o', 'x']);
  await type('x');
  expect([search.before(Infinity, 2), search.before(3, 9), search.from(1, 2)]).toEqual([
    [3, 5],
    [0, 2],
    [2, 3],
  ]);
  expect([search.count, search.countFrom(3)]).toEqual([4, 2]);
});

test('a long search gives the newest matches first and finishes in the background', async () => {
  const { search, onProgress } = setUp(Array.from({ length: 400_000 }, (_, index) => `job number ${index} done`));
  search.update({ terms: parseTerms('\\w+0 done') });
  expect(search.done).toBe(false);
  expect(search.before(Infinity, 1)).toEqual([399_990]);
  await eventually(() => search.done);
  expect(search.count).toBe(39_999);
  expect(onProgress).toHaveBeenCalled();
});

test('a half-typed regex keeps the last good terms, also for a new selection', async () => {
  const { search, type } = setUp(['timeout', 'other', entry('timeout', { service: 'pay' })]);
  expect(await type('time')).toEqual([0, 2]);
  expect(await type('time(')).toEqual([0, 2]);
  expect(search.error).toBe('/time(/ is not a valid regex: unterminated group');
  expect(await type('time(', { only: { services: ['pay'] } })).toEqual([2]);
  expect(await type('other')).toEqual([1]);
  expect(search.error).toBeNull();
});

test('a runaway is named and gives way to the terms before it', async () => {
  const { search, type } = setUp([`${'z'.repeat(60)}!`, 'other']);
  await type('zz');
  expect(await type('(z+)+$')).toEqual([0]);
  expect(search.error).toContain('/(z+)+$/ was stopped');
  expect(search.ranges(['azz'])).toEqual([[[1, 3]]]);
  expect(await type('other')).toEqual([1]);
  expect(search.error).toBeNull();
});
