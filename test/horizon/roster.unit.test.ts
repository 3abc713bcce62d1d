// Whatever stands in the hashes of Horizon's processes is read, and gives rows that are safe to show and to add up.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { countWorkers, processId, Roster } from '../../src/systems/jobs/horizon/roster.ts';
import { observeMaster, observeSupervisor } from '../../src/systems/jobs/horizon/workers.ts';

const oddText = fc.oneof(
  fc.string({ unit: 'binary', maxLength: 8 }),
  fc.constantFrom('', '\x1b[2J', '__proto__', 'constructor', ':', ',', '-1', '0', '1.5', '1e308', '0x10', 'null'),
);
const oddValue = fc.oneof(oddText, fc.jsonValue({ maxDepth: 1 }), fc.constantFrom(0.5, 2 ** 53 - 1, { toString: 1 }));
const mostly = (usual, odd) => fc.oneof({ weight: 3, arbitrary: usual }, { weight: 1, arbitrary: odd });
const field = (usual) => mostly(usual, fc.option(fc.oneof(oddText, oddValue.map(JSON.stringify))));

const masterName = mostly(fc.constantFrom('app-1-Xy3k', 'app-2-Ab9z'), oddText);
const supervisorName = mostly(
  fc.tuple(masterName, mostly(fc.constantFrom('main', 'a:b'), oddText)).map((parts) => parts.join(':')),
  oddText,
);
const heartbeat = {
  pid: field(fc.constantFrom('100', '101')),
  status: field(fc.constantFrom('running', 'paused')),
  leftMs: fc.constantFrom(-2, -1, 0, 14_000, 29_000, 2 ** 53),
};
const options = fc.dictionary(
  fc.constantFrom('connection', 'balance', 'maxProcesses', 'maxTries', 'sleep', 'timeout'),
  mostly(fc.nat(100), oddValue),
);
const pools = fc.dictionary(
  mostly(fc.constantFrom('redis:high,mail', 'redis:default', 'redis:a,a', 'redis:'), oddText),
  mostly(fc.nat(20), oddValue),
  { maxKeys: 3 },
);
const master = fc.record({
  ...heartbeat,
  environment: field(fc.constant('production')),
  supervisors: field(fc.array(mostly(supervisorName, oddValue), { maxLength: 3 }).map(JSON.stringify)),
});
const supervisor = fc.record({
  ...heartbeat,
  processes: field(pools.map(JSON.stringify)),
  options: field(options.map(JSON.stringify)),
});
const keys = fc.record({
  master: fc.dictionary(masterName, master, { maxKeys: 3 }),
  supervisor: fc.dictionary(supervisorName, supervisor, { maxKeys: 3 }),
});

function clientOf(stored) {
  const hashOf = (key) => {
    const [, kind, name] = /^(\w+):(.*)$/s.exec(key);
    return stored[kind][name];
  };
  return {
    zrevrange: async (set) => Object.keys(stored[set.slice(0, -1)]),
    hmget: async (key, ...fields) => fields.map((name) => hashOf(key)[name]),
    pttl: async (key) => hashOf(key).leftMs,
  };
}

/** The roster after each of some polls. */
const forEachPoll = (check) =>
  fc.assert(
    fc.asyncProperty(fc.array(keys, { minLength: 1, maxLength: 3 }), async (polls) => {
      const space = { key: (name) => name };
      const roster = new Roster(space);
      for (const stored of polls) {
        space.client = clientOf(stored);
        await roster.read();
        check(roster, stored);
      }
    }),
  );

const leaves = (value) =>
  typeof value === 'object' && value !== null ? Object.values(value).flatMap(leaves) : [value];

test('pids and counts of workers are whole, and every queue has a name', () =>
  forEachPoll(({ masters, supervisors }) => {
    const pids = [...masters, ...supervisors].flatMap(({ pid }) => pid ?? []);
    expect(pids.filter((pid) => !Number.isInteger(pid) || pid < 1 || pid >= 2 ** 31)).toEqual([]);
    expect(supervisors.map((one) => countWorkers(one)).filter((count) => !Number.isSafeInteger(count))).toEqual([]);
    expect(supervisors.flatMap(({ queues }) => queues)).not.toContain('');
  }));

test('a master lists only names that its hash lists', () =>
  forEachPoll(({ masters }, stored) => {
    for (const { name } of masters.filter((one) => one.supervisors.length > 0))
      expect(stored.master[name].supervisors).toMatch(/^[[{]/);
  }));

test('each process is found by its id, and its row has no control character or NaN', () =>
  forEachPoll((roster) => {
    const { masters, supervisors } = roster;
    for (const one of [...masters, ...supervisors]) expect(roster.find(processId(one))).toBe(one);
    const rows = [
      ...masters.map((one) => observeMaster(one, 'horizon')),
      ...supervisors.map((one) => observeSupervisor(one, 'main', [])),
    ];
    const shown = leaves(rows.map(({ id, parentId, ...row }) => row));
    expect(shown.filter((value) => Number.isNaN(value) || /\p{Cc}/u.test(value))).toEqual([]);
  }));
