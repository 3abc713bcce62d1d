import { describe, expect, test } from 'vitest';
import { tour } from '../../src/demo/tour.ts';
import { eventually } from '../support/processes.ts';
import { madeUpSource } from './made-up-source.ts';
import { openView, smallFleet } from './view.ts';

function fleetWithQueue() {
  const fleet = smallFleet();
  fleet.addQueue('orders', { failed: 1 });
  fleet.addJob('failed', { error: 'no route', arguments: '{"order":8812}' });
  return fleet;
}

async function choose(view, text) {
  await view.type(`:${text}`);
  await view.press('enter');
}

describe('the palette', () => {
  test('opens a view, a service or a queue by a part of its name', async () => {
    const view = await openView(fleetWithQueue());
    await choose(view, 'host');
    expect(view.text()).toContain('Hosts (2)');
    await choose(view, 'mai');
    expect([view.line(/Services \(2\)/), view.cursor()]).toEqual([expect.any(String), expect.stringContaining('mail')]);
    await choose(view, 'orders');
    expect([view.line(/Queues \(1\)/), view.cursor()]).toEqual([expect.any(String), expect.stringContaining('orders')]);
  });

  test('acts on the service that was named, whatever is marked or filtered, and only previews', async () => {
    const fleet = smallFleet();
    const view = await openView(fleet);
    await view.type(' /billing');
    await view.press('enter');
    await choose(view, 'restart mail');
    await view.waitFor('Restart mail?');
    expect(fleet.writes).toEqual([]);
  });

  test('does nothing to another row when the one that was named has gone', async () => {
    const fleet = smallFleet();
    const view = await openView(fleet);
    await view.type(':restart mail');
    fleet.workers = fleet.workers.filter(({ service }) => service !== 'mail');
    await view.waitFor('Services (1)');
    await view.press('enter');
    expect(view.hints()).toContain('mail has gone.');
  });

  test('offers no write under --read-only, and says why', async () => {
    const view = await openView(smallFleet(), { settings: { readOnly: true } });
    await view.type(':restart mail');
    expect(view.line(/> restart mail/)).toContain('(not possible)');
    await view.press('enter');
    expect(view.hints()).toMatch(/Refused: .*read-only/);
  });

  test('looks for any other text in the jobs or the logs', async () => {
    const fleet = fleetWithQueue();
    fleet.log('order 8812 was paid');
    const view = await openView(fleet);
    await choose(view, '8812');
    await view.waitFor('Find /8812/ (1)');
    await view.type(':8812');
    await view.press('down', 'enter');
    await view.waitFor(/Logs: all \/8812\/.*order 8812 was paid/s);
  });

  test('gives the command that watches the same sources unattended, without their passwords', async () => {
    const view = await openView(smallFleet(), {
      settings: { sources: ['redis://:hunter2@cache', 'file:///log/*.log'] },
    });
    await choose(view, 'notify');
    expect(view.text()).toContain("hivetop record 'redis://:***@cache' 'file:///log/*.log'");
  });

  test('pasted text opens a view, but neither quits nor starts a write', async () => {
    const view = await openView(smallFleet());
    await view.send(':hosts\r');
    expect(view.text()).toContain('Hosts (2)');
    await view.send(':quit\r');
    await view.press('escape');
    await view.send(':restart mail\r');
    expect([view.exitCode, view.text().includes('PREVIEW')]).toEqual([undefined, false]);
  });
});

describe('a key that cannot work', () => {
  test('is not offered, and gives the reason of the system', async () => {
    const fleet = madeUpSource();
    fleet.system = { ...fleet.system, role: 'jobs' };
    fleet.controls = { restart: () => ({ refusal: 'Madeup cannot stop a worker from outside' }) };
    fleet.addWorker('mail');
    const view = await openView(fleet);
    expect(view.hints()).not.toMatch(/restart|scale|actions/);
    await view.press('r');
    expect(view.hints()).toContain('Cannot restart: Madeup cannot stop a worker from outside.');
    await view.press('+');
    expect(view.hints()).toContain('Cannot scale through Madeup.');
  });

  test('says where it works, whole, in a narrow window', async () => {
    const view = await openView(fleetWithQueue(), { width: 60, height: 24 });
    await view.press('7', 'r');
    expect(view.lines().slice(-2).join('')).toMatch(
      /restart works on services .* retry works on failed jobs .*\(5\)\./,
    );
    expect(view.lines()).toHaveLength(24);
    await view.press('5', 'n');
    expect(view.hints()).toContain('Queue orders has no delayed jobs.');
    await view.press('y');
    expect(view.text()).toContain('y is not a key.');
  });
});

test('the tabs keep their row on every page, and all fit 80 columns', async () => {
  const fleet = fleetWithQueue();
  fleet.report = { jobClasses: [{ name: 'Mail', jobsPerSec: 1, errorsPerSec: 0, meanMs: 5 }] };
  const view = await openView(fleet, { width: 80, height: 24 });
  const tabs = ' 1:Services 2:Workers 3:Hosts 4:Pools 5:Queues 6:Classes 7:Events 8:Running';
  for (const key of ['5', 'enter', 'l', '?']) {
    await view.press(key);
    expect(view.lines()[3]).toBe(tabs);
  }
});

test('at 80 columns one finding is shown, and the rest are counted', async () => {
  const fleet = smallFleet();
  fleet.addWorker('transactional-mail-sender', { state: 'stuck' });
  for (const worker of fleet.workers) worker.state = 'stuck';
  const view = await openView(fleet, { width: 80, height: 24 });
  await view.waitFor(/^ ! .* 2 more: press i$/m);
});

test('from 160 columns a side pane follows the cursor', async () => {
  const fleet = fleetWithQueue();
  const view = await openView(fleet, { width: 159 });
  expect(view.text()).not.toContain('─ Details');
  await view.resize(160, 40);
  expect(view.text()).toMatch(/││ Name +billing/);
  await view.press('down');
  expect(view.text()).toMatch(/││ Name +mail/);
  await view.press('3');
  expect(view.text()).toMatch(/││ Host +app-1/);
  await view.press('5', 'enter', 'b', 'b');
  await view.waitFor(/││ \{"order":8812\}/);
  expect(view.lines().filter((line) => /^[│╭╰]/.test(line) && line.length !== 160)).toEqual([]);
  await view.press('f');
  expect(view.text()).not.toContain('─ Details');
});

test('the cursor starts on the first row, whichever rows came first', async () => {
  const fleet = madeUpSource();
  fleet.report = { pending: [{ kind: 'search' }] };
  fleet.addWorker('mail');
  const view = await openView(fleet);
  fleet.addWorker('billing');
  await view.waitFor(/> billing/);
  fleet.report = {};
  await view.waitFor(/No findings(?! so far)/);
  fleet.addWorker('archive');
  await view.waitFor(/ {3}archive.*> billing/s);
});

test('the hints keep finding a job and going back in time at 120 columns, and patterns at 80', async () => {
  const view = await openView(fleetWithQueue());
  expect(view.hints()).toMatch(/r restart .* F find job {2}\[ rewind/);
  await view.resize(80, 24);
  await view.press('l');
  expect(view.hints()).toContain('P patterns');
});

test("the demo's whole tour is on the first screen of the help at 80x24", async () => {
  const view = await openView(smallFleet(), { width: 80, height: 24, tour });
  await view.press('?');
  const shown = view.text().replace(/[│\s]+/g, ' ');
  for (const step of tour) expect(shown).toContain(step.join(' '));
});

test('a tour is announced beside the tabs, and heads the help', async () => {
  const view = await openView(smallFleet(), { width: 80, tour: [['Find a job', 'F, then type acme']] });
  expect(view.lines()[3]).toMatch(/7:Events +\? tour|Press \? for a tour/);
  await view.press('?');
  expect(view.text()).toMatch(/Things to try.*Find a job +F, then type acme.*Moving/s);
});

test('a step back works in a fleet so large that it is stored seldom', async () => {
  const fleet = smallFleet();
  for (let at = 0; at < 2000; at++) fleet.addQueue(`tenant-${at}`);
  const view = await openView(fleet);
  const openedAt = Date.now();
  await eventually(() => view.ui.session.fleet.snapshot.time > openedAt + 3000);
  await view.press('[');
  expect(view.lines()[0]).toContain('PAST');
});
