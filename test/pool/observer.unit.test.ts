import { expect, test } from 'vitest';
import { decodeStatus } from '../../src/protocols/pool/decode.ts';
import { PoolObserver } from '../../src/systems/keepers/pool/observer.ts';

function received(worker, { ageMs = 0, keeping = {} } = {}) {
  const service = { name: 'mail', workers: [{ id: 'a.1', pid: 7, ...worker }], keeping: { count: 1, ...keeping } };
  const at = Date.now() - ageMs;
  return { at, status: decodeStatus({ v: 1, id: 'p', host: 'h', pool: 'shop', time: at, services: [service] }) };
}

test('a pool that fell silent and vanished leaves its service down, and one that shut down does not', () => {
  const [killed, ended] = [new PoolObserver(null), new PoolObserver(null)];
  killed.observe([received({}, { ageMs: 14_000 })]);
  ended.observe([received({})]);
  expect(killed.observe([])).toMatchObject([{ workers: [], services: [{ name: 'mail', expectedWorkers: 1 }] }]);
  expect(ended.observe([])).toEqual([]);
  expect(killed.observe([received({})])).toMatchObject([{ services: [{ name: 'mail', expectedWorkers: 1 }] }]);
});

test('pools that were left out make the count a lower bound', () => {
  expect(new PoolObserver(null).observe([], ['Skipped 1.'])).toMatchObject([{ bounds: { workers: 'atLeast' } }]);
});

test.each([
  [{ onStop: 'handles' }, {}, 'yes'],
  [{ onStop: 'handles', childPids: [8] }, {}, 'unknown'],
  [{ onStop: 'handles', childPids: [8] }, { exits: [] }, 'yes'],
  [{ onStop: 'declared' }, { exits: [] }, 'yes'],
  [{}, {}, 'unknown'],
  [{ onStop: 'dies' }, {}, 'no'],
])('a worker %j in a pool with %j drains: %s', (worker, keeping, drains) => {
  const observer = new PoolObserver(null);
  const [{ system, workers }] = observer.observe([received(worker, { keeping })]);
  expect(observer.controls(system.id).restart(workers[0])).toMatchObject({ drains });
});
