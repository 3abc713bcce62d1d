import fc from 'fast-check';
import { expect, test } from 'vitest';
import { forkRoles, newestLeaf } from '../../src/systems/jobs/hemera/family.ts';
import { toInstance } from '../../src/systems/jobs/hemera/instances.ts';
import { pairByAge } from '../../src/systems/jobs/hemera/stats.ts';

const page = { server_id: 'S', now: '2020-01-01T01:00:00.123456789Z' };

function connection(subscriptions) {
  return { cid: 5, ip: '10.0.0.1', start: '2020-01-01T00:59:00.123456789Z', subscriptions_list_detail: subscriptions };
}

test('an age is taken on the clock of the server, however wrong that is', () => {
  const instance = toInstance(connection([{ subject: 'math', qgroup: 'queue.math', msgs: 3 }]), page, 1_000_000);
  expect(instance).toMatchObject({ id: 'S:5', service: 'math', connectedAt: 940_000 });
});

test('any connection record gives a clean instance or none', () => {
  const subject = fc.oneof(fc.string({ unit: 'binary' }), fc.constant('\x1b[2Jmath'));
  const real = fc
    .tuple(subject, fc.jsonValue())
    .map(([name, msgs]) => ({ subject: name, qgroup: `queue.${name}`, msgs }));
  const spoilt = fc.dictionary(
    fc.constantFrom('cid', 'ip', 'port', 'start', 'subscriptions_list_detail'),
    fc.jsonValue(),
  );
  fc.assert(
    fc.property(fc.array(fc.oneof(real, fc.jsonValue())), spoilt, (subscriptions, fields) => {
      const instance = toInstance({ ...connection(subscriptions), ...fields }, page, 0);
      if (!instance) return;
      expect(instance.service + instance.ip).not.toMatch(/\p{Cc}/u);
      expect([...instance.requests.values()].every((count) => count >= 0)).toBe(true);
      expect(instance.connectedAt).toBeLessThanOrEqual(0);
    }),
  );
});

test('a reply of hemera-stats is paired with its own connection or with none', () => {
  const processes = fc.array(fc.record({ startedAt: fc.nat(5000), bootMs: fc.nat(1000) }), { maxLength: 6 });
  fc.assert(
    fc.property(processes, (all) => {
      const connected = all.map(({ startedAt, bootMs }) => startedAt + bootMs);
      const instances = connected.map((at, cid) => ({ id: `p${cid}`, cid, stamp: at, connectedAt: at }));
      const infos = all.map(({ startedAt }, at) => ({ app: `p${at}`, startedAt }));
      for (const [id, { app }] of pairByAge(instances, infos)) expect(app).toBe(id);
    }),
  );
});

test('in any tree of forks, a pid that is certain is right, and the newest leaf has no forks', () => {
  const processes = fc.array(fc.record({ parent: fc.option(fc.nat()), known: fc.boolean() }), { maxLength: 7 });
  fc.assert(
    fc.property(processes, (all) => {
      const parentOf = all.map(({ parent }, at) => (parent === null || at === 0 ? null : parent % at));
      const instances = all.map((_, at) => ({ id: String(at), cid: at, stamp: at, ip: 'host' }));
      const forksOf = new Map(
        all.map((_, at) => [String(at), parentOf.flatMap((parent, fork) => (parent === at ? 100 + fork : []))]),
      );
      const family = { instances, forksOf };
      const known = new Map(all.flatMap(({ known }, at) => (known ? [[String(at), 100 + at]] : [])));
      for (const [id, forkRole] of forkRoles(family, known)) {
        if (forkRole.role === 'parent') expect(parentOf[id]).toBeNull();
        if (forkRole.role === 'fork') expect([parentOf[id] !== null, forkRole.pid]).toEqual([true, 100 + Number(id)]);
      }
      expect(forksOf.get(String(newestLeaf(family) - 100)) ?? []).toEqual([]);
    }),
  );
});
