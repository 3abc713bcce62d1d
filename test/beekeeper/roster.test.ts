import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectedWorkers } from '../../src/systems/jobs/beekeeper/expected.ts';
import { buildObservation } from '../../src/systems/jobs/beekeeper/observation.ts';
import { Roster, veryLargeFleet } from '../../src/systems/jobs/beekeeper/roster.ts';
import { supervisorClass } from '../support/beekeeper.ts';
import { cart } from './helpers.ts';

const zeros = { cps: '0.00', nps: '0.00', err: '0.00', load: '0.00' };
const status = (pid, more = {}) => ({
  class: cart,
  host: 'h',
  pool: 'p',
  pid,
  ...zeros,
  cps: '20.00',
  load: '5.00',
  ...more,
});
const row = (pid, more = {}) => status(pid, { cpu: '3.00', mem: 1000, ...more });

function rosterOf(...rows) {
  const roster = new Roster();
  roster.listen(0);
  roster.takeTable(rows, 0);
  return roster;
}

function shown(roster, pid, now) {
  roster.sweep(now);
  const worker = roster.members.at({ host: 'h', pool: 'p', pid })?.toObservation(now, performance.now(), true, true);
  return worker && { ...worker, ...worker.metrics };
}

describe('a very large fleet', () => {
  /** Gives, for each round of reports, the round that each service's rates are from. */
  function roundsShown(size, more = () => ({})) {
    const roster = rosterOf();
    const context = { bus: { id: 'b', role: 'b' }, plans: { pools: [] }, supervised: false };
    return [1, 2, 3, 4].map((round) => {
      const now = 5000 * (round + 1);
      for (let pid = 1; pid <= size; pid++)
        roster.takeReport(status(pid, { class: `S${pid % 2}`, cps: `${round}`, ...more(pid, round) }), now);
      roster.takeFigures(now);
      const { workers } = buildObservation(roster, { ...context, now });
      return [workers[0], workers.at(-1)].map(({ metrics }) => metrics.jobsPerSec);
    });
  }

  test('takes the figures of its services in turns, and a smaller one takes all each time', () => {
    expect(roundsShown(veryLargeFleet).join(' ')).toBe('1,1 1,2 3,2 3,4');
    expect(roundsShown(veryLargeFleet - 2).join(' ')).toBe('1,1 2,2 3,3 4,4');
  });

  test('shows at once that errors begin, and that they end', () => {
    const failing = (pid, round) => (pid === 1 && round === 2 ? { err: '1.00' } : {});
    expect(roundsShown(veryLargeFleet, failing).join(' ')).toBe('1,1 2,2 3,2 4,4');
  });
});

describe('the roster', () => {
  test("takes the table's rates at once, unless its CPU figure speaks against them", () => {
    const roster = rosterOf(
      row(1),
      row(2, { ...zeros, cpu: '0.00' }),
      row(3, { cpu: '0.00' }),
      row(4, { cpu: '99.80' }),
      row(5, zeros),
      status(6, zeros),
    );
    const rates = () => [1, 2, 3, 4, 5, 6].map((pid) => shown(roster, pid, 10).jobsPerSec);
    expect(rates()).toEqual([20, 0, null, null, null, null]);
    roster.takeTable(
      [1, 2, 3, 4, 5, 6].map((pid) => row(pid)),
      900,
    );
    roster.takeReport(status(3), 950);
    expect(rates()).toEqual([20, 20, 20, null, null, null]);
  });

  test("ignores a new worker's zeros, and a second report that covers only a moment", () => {
    const roster = rosterOf();
    roster.takeReport(status(1, { ...zeros, load: '0.05' }), 1000);
    roster.takeReport(status(1, { cps: '500.00' }), 1002);
    expect(shown(roster, 1, 1002).jobsPerSec).toBeNull();
    roster.takeReport(status(1), 6002);
    expect(shown(roster, 1, 6002).jobsPerSec).toBe(20);
  });

  test("a new supervisor's empty table loses no worker, and its first CPU figure is not shown", () => {
    const roster = rosterOf(row(1));
    roster.takeReport(status(1), 4000);
    roster.takeReport(status(9, { ...zeros, class: supervisorClass }), 6000);
    roster.takeTable([], 7000);
    roster.takeReport(status(1), 9000);
    roster.takeTable([row(1, { cpu: '7200.00' })], 11_000);
    expect([shown(roster, 1, 11_000), roster.crashes]).toMatchObject([{ jobsPerSec: 20, cpuPercent: null }, []]);
    roster.takeTable([row(1)], 16_000);
    expect(shown(roster, 1, 16_000).cpuPercent).toBe(3);
  });

  test('a supervisor with no /proc drops live workers from its table, which is no crash', () => {
    const roster = rosterOf(status(1));
    roster.takeReport(status(1), 1000);
    roster.takeTable([], 4000);
    expect([shown(roster, 1, 4000).jobsPerSec, roster.crashes]).toEqual([20, []]);
  });

  test('a worker that has exited does not come back from an older table', () => {
    const roster = rosterOf(row(1));
    roster.takeExit(status(1), 100);
    roster.takeTable([row(1)], 50);
    expect([shown(roster, 1, 100), roster.crashes]).toEqual([undefined, []]);
  });

  test('a restart label is no sign of life, and a service with long calls is called stuck only once', () => {
    const roster = rosterOf(row(1));
    roster.takeReport(status(1), 1000);
    roster.takeReport({ class: `${cart}#restarting-1`, host: 'h', pool: 'p', pid: 1 }, 8000);
    expect(shown(roster, 1, 9000)).toMatchObject({ service: cart, state: 'stuck' });
    roster.takeReport(status(1), 13_000);
    expect([25_000, 31_000].map((now) => shown(roster, 1, now).state)).toEqual(['running', 'stuck']);
  });

  test('after a reconnect, old rates are not added to those of new workers, and an outage is no crash', () => {
    const roster = rosterOf(row(1));
    roster.takeReport(status(1), 1000);
    roster.listen(60_000);
    expect(shown(roster, 1, 60_000)).toMatchObject({ state: 'running', jobsPerSec: null });
    roster.takeTable([row(2)], 60_000);
    expect([roster.members.all().map(({ id }) => id), roster.crashes]).toEqual([['h:p:2'], []]);
  });

  test('counts are expected of each host that runs a pool of this bus', () => {
    const roster = rosterOf(row(1), row(1, { host: 'other' }));
    const workers = { [cart]: { worker_count: 3 }, One: {}, Old: { workers_count: 2 } };
    const plans = [
      { pool_id: 'p', bus_id: 'bus', workers },
      { pool_id: 'off', bus_id: 'bus', workers },
    ];
    expect(Object.fromEntries(expectedWorkers(roster, plans, 'bus'))).toEqual({
      [cart]: 6,
      One: 2,
      Old: 4,
      [supervisorClass]: 2,
    });
    expect(expectedWorkers(roster, plans, 'another').size).toBe(0);

    roster.takeExit(status(1, { host: 'other' }), 0);
    const expectedAt = (now) => {
      roster.takeReport(status(1), now);
      roster.sweep(now);
      return expectedWorkers(roster, plans, 'bus').get(cart);
    };
    expect([60_000, 4_000_000].map(expectedAt)).toEqual([6, 3]);
  });

  test('whatever comes, it shows only clean names and sound figures', () => {
    const text = fc.string({ unit: 'binary-ascii', maxLength: 6 });
    const odd = fc.oneof(text, fc.jsonValue({ maxDepth: 1 }), fc.double().map(String));
    const fields = fc.record({
      class: text,
      host: text,
      pool: odd,
      pid: fc.oneof(fc.nat(3), odd),
      cps: odd,
      load: odd,
      cpu: odd,
      mem: odd,
      queue: odd,
    });
    fc.assert(
      fc.property(fc.array(fc.oneof(fields, fc.jsonValue())), (messages) => {
        const roster = rosterOf(...messages);
        for (const message of messages) {
          roster.takeReport(message, 1);
          roster.takeRestart(message, 1);
        }
        for (const member of roster.members.all()) {
          const { id, service, host, pool, metrics } = member.toObservation(2, 2, true, true);
          expect(id + service + host + pool).not.toMatch(/\p{Cc}/u);
          for (const value of Object.values(metrics))
            expect(value === null || (value >= 0 && value < Infinity)).toBe(true);
        }
      }),
    );
  });
});
