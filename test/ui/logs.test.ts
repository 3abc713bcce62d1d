import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir } from '../support/processes.ts';
import { openView, smallFleet } from './view.ts';

async function openLogs(count = 0) {
  const fleet = smallFleet();
  fleet.log('invoice sent', { service: 'billing', host: 'app-2', pool: 'money', pid: 103 });
  fleet.log('gateway timeout', { service: 'billing', host: 'app-2', pool: 'money', pid: 104, level: 4 });
  fleet.log('mail queued');
  for (let number = 1; number <= count; number++) fleet.log(`line ${number}.`, { service: 'billing' });
  const view = await openView(fleet);
  await view.waitFor(' entries match');
  return { fleet, view, shown: () => view.text().match(/invoice sent|gateway timeout|mail queued/g) ?? [] };
}

test('the pane follows the selected service and worker', async () => {
  const { view, shown } = await openLogs();
  expect(shown()).toEqual(['invoice sent', 'gateway timeout']);
  await view.press('enter', 'down');
  expect(view.text()).toContain('Logs: app-2:104');
  expect(shown()).toEqual(['gateway timeout']);
  await view.press('escape', 'down');
  expect(shown()).toEqual(['mail queued']);
  await view.press('l', 'a');
  expect(shown()).toHaveLength(3);
  expect(view.text()).not.toContain('Services');
  await view.press('escape');
  expect(view.text()).toContain('Services');
});

test('the logs being read stay when their worker leaves', async () => {
  const { fleet, view, shown } = await openLogs();
  await view.press('enter', 'l');
  fleet.workers = fleet.workers.filter(({ pid }) => pid !== 103);
  await view.waitFor('4 workers');
  expect(shown()).toEqual(['invoice sent']);
});

test.each([
  ['TIME.ut|queued', ['gateway timeout', 'mail queued']],
  ['!invoice', ['gateway timeout', 'mail queued']],
  ['service:bill !gateway', ['invoice sent']],
  ['!host:app-2', ['mail queued']],
  ['pool:money', ['invoice sent', 'gateway timeout']],
  ['queued(', ['mail queued']],
])('the filter %s works as it is typed', async (filter, expected) => {
  const { view, shown } = await openLogs();
  await view.type(`la/${filter}`);
  expect(shown()).toEqual(expected);
});

test('matches are highlighted, and the level has a floor', async () => {
  const { view, shown } = await openLogs();
  await view.type('l/time');
  expect(view.raw()).toContain('gateway \x1b[7;33mtime');
  await view.press('escape', 'v', 'up', 'up', 'up', 'up', 'enter');
  expect(view.text()).toContain('warning and worse');
  expect(shown()).toEqual(['gateway timeout']);
});

test('a runaway regex is named and the keys go on working', async () => {
  const { fleet, view } = await openLogs();
  fleet.log(`${'a'.repeat(80)}!`, { service: 'billing' });
  await view.type('l/(a+)+$');
  await view.waitFor('/(a+)+$/ was stopped');
  await view.press('enter', 'escape', 'escape');
  expect(view.text()).toContain('Services (2)');
});

test('scrolling back holds the view still and counts what waits below', async () => {
  const { fleet, view } = await openLogs(100);
  await view.press('l', 'up', 'pageUp', 'up');
  expect(view.cursor()).toContain('line 73.');
  const held = view.lines().slice(4, -2);
  for (let count = 0; count < 50; count++) fleet.log('newer', { service: 'billing' });
  await view.waitFor('HELD, 52 below');
  expect(view.lines().slice(4, -2)).toEqual(held);
  await view.press('g');
  expect(view.cursor()).toContain('invoice sent');
  await view.press('G');
  expect(view.text()).toMatch(/FOLLOWING.*newer/s);
});

test('a long entry is cut, wraps, opens whole and can be copied', async () => {
  const { fleet, view } = await openLogs();
  fleet.log(`${'word '.repeat(60)}\nthe last line`, { service: 'billing' });
  await view.press('l');
  await view.waitFor(/word.*… │/);
  expect(view.text()).not.toContain('the last line');
  await view.press('w');
  expect(view.text()).toContain('the last line');
  await view.press('w', 'enter');
  expect(view.text()).toMatch(/Log entry.*Pid +100.*the last line/s);
  await view.press('c', 'escape');
  expect(view.copied).toMatch(/billing {2}word .*the last line$/s);
  expect(view.text()).toContain('Logs: billing');
});

test('saving writes every match, and never over a file', async () => {
  const { view } = await openLogs(1500);
  const [fresh, taken] = ['fresh.log', 'taken.log'].map((name) => join(tempDir(), name));
  writeFileSync(taken, 'precious');
  const save = async (path) => {
    await view.press('ctrl-s', 'ctrl-u');
    await view.send(`\x1b[200~${path}\x1b[201~`);
    await view.press('enter');
  };
  await view.type('l/line \\d*0\\.');
  await view.press('enter');
  await save(fresh);
  await view.waitFor('Saved 150 entries');
  expect(readFileSync(fresh, 'utf8').match(/line \d+/g)).toEqual(
    Array.from({ length: 150 }, (_, at) => `line ${at + 1}0`),
  );
  await save(taken);
  await view.waitFor('exists already');
  expect(readFileSync(taken, 'utf8')).toBe('precious');
});

test('it says how many entries were dropped', async () => {
  const { fleet, view } = await openLogs();
  await view.press('l', 'g');
  for (let count = 0; count < 1_000_000; count++) fleet.log('x', { service: 'billing', time: 0 });
  await view.waitFor(/1,000,000 entries match .* 3 dropped/);
});
