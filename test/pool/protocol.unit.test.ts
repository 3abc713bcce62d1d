import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decodeOrder, decodeStatus } from '../../src/protocols/pool/decode.ts';
import { decodeBatch, encodeBatches } from '../../src/protocols/pool/log-batch.ts';
import { LogRing } from '../../src/publish/log-ring.ts';
import { PoolObserver } from '../../src/systems/keepers/pool/observer.ts';
import { spread } from '../../src/systems/keepers/pool/scale.ts';

const junk = fc.jsonValue({ stringUnit: 'binary', maxDepth: 2 });
const or = (sound) => fc.oneof({ arbitrary: sound, weight: 5 }, { arbitrary: junk, weight: 1 });
const name = or(fc.constantFrom('a', 'b', '\x1b[2Jc'));
const amount = or(fc.integer());
const entryOf = (message) => ({ time: 1, level: 7, service: 's', host: 'h', pool: 'p', pid: 2, message });

describe('messages', () => {
  test('any status is refused, or gives reports with clean text and sound figures', () => {
    const worker = fc.record({
      id: name,
      pid: amount,
      startedAt: amount,
      state: name,
      reason: name,
      jobsPerSec: amount,
      loadPercent: amount,
    });
    const keeping = fc.record({
      count: amount,
      signal: name,
      crashes: or(fc.array(fc.record({ at: amount, reason: name }))),
    });
    const service = fc.record({
      name,
      queues: or(fc.array(name)),
      workers: or(fc.array(or(worker))),
      keeping: or(keeping),
    });
    const message = fc.record({
      v: fc.constant(1),
      id: name,
      host: name,
      time: amount,
      services: or(fc.array(or(service))),
      notices: or(fc.array(name)),
    });
    fc.assert(
      fc.property(message, (fields) => {
        const status = decodeStatus(fields);
        const reports = new PoolObserver(null).observe(status ? [{ status, at: Date.now() }] : []);
        expect(JSON.stringify(reports)).not.toContain('\\u001b');
        for (const figure of reports
          .flatMap(({ workers }) => workers)
          .flatMap(({ metrics }) => Object.values(metrics))) {
          expect(figure === null || figure >= 0).toBe(true);
        }
      }),
    );
  });

  test('an order carries nothing but a service, and a worker, a holder or a count', () => {
    const action = or(fc.constantFrom('scale', 'replace', 'lease', 'run'));
    fc.assert(
      fc.property(
        fc.record({ action, service: name, worker: name, holder: name, count: amount, command: junk }),
        (fields) => {
          const order = decodeOrder(fields);
          if (order) expect(Object.keys(order).join()).toMatch(/^service,action,(worker|holder|count)$/);
          expect(order?.count ?? 0).toBeLessThanOrEqual(1000);
        },
      ),
    );
  });

  test('log batches keep every entry, in order and numbered', () => {
    const messages = fc.array(fc.tuple(fc.string(), fc.nat(2000)).map(([text, times]) => text.repeat(times)));
    fc.assert(
      fc.property(messages, (texts) => {
        const entries = texts.map(entryOf);
        const batches = encodeBatches('id', 5, entries).map((json) => decodeBatch(JSON.parse(json)));
        expect(batches.flatMap((batch) => batch.entries)).toEqual(entries);
        for (const { first, entries: own } of batches) expect(own[0]).toEqual(entries[first - 5]);
      }),
    );
    fc.assert(
      fc.property(fc.array(fc.array(junk)), (entries) => void expect(() => decodeBatch({ entries })).not.toThrow()),
    );
  });
});

test('a count is shared out with no pool moving the wrong way', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(20), { minLength: 1 }), fc.nat(100), (counts, total) => {
      const shares = spread(counts, total);
      const sum = (numbers) => numbers.reduce((a, b) => a + b);
      expect(sum(shares)).toBe(total);
      expect(sum(shares.map((share, at) => Math.abs(share - counts[at])))).toBe(Math.abs(total - sum(counts)));
    }),
  );
});

test('the log ring keeps the newest entries, by count and by size', () => {
  const ring = new LogRing();
  for (let number = 0; number < 60_000; number++) ring.add(entryOf(`${number}`));
  expect([ring.first, ring.slice(0, 1)[0].message, ring.newest(1)[0].message]).toEqual([10_000, '10000', '59999']);
  for (let number = 0; number < 200; number++) ring.add(entryOf('x'.repeat(64_000)));
  expect(ring.newest(1e6)).toHaveLength(125);
});
