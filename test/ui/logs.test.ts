import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { formatClock } from '../../src/text/format.ts';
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
  expect(view.text()).not.toContain('Services (');
  await view.press('escape');
  expect(view.text()).toContain('Services (');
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
  expect(view.cursor()).toContain('line 78.');
  const held = view.lines().slice(9, -2);
  for (let count = 0; count < 50; count++) fleet.log('newer', { service: 'billing' });
  await view.waitFor('HELD, 52 below');
  expect(view.lines().slice(9, -2)).toEqual(held);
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

test("a field selects entries, and one key follows an entry's id across services", async () => {
  const { fleet, view } = await openLogs();
  fleet.log('charged {"amount":5,"jobId":568}', { service: 'billing' });
  fleet.log('receipt sent job_id=568');
  fleet.log('568 bytes job_id=5680');
  await view.type('l/jobId=568');
  await view.waitFor('1 of 6 entries');
  await view.press('enter', 'enter');
  expect(view.hints()).toContain('enter follow jobId=568');
  await view.press('enter');
  await view.waitFor(/Logs: jobId=568.*billing .*charged.*mail .*receipt sent.*2 of 6 entries/s);
  await view.press('escape', 'right');
  expect(view.hints()).toContain('enter follow amount=5');
});

test('on a narrow screen the message comes before the fields', async () => {
  const { fleet, view } = await openLogs();
  const line =
    '2027-01-02T03:07:42.000Z pid=103 tid=ovx class=ChargeJob jid=0123456789abcdef01234567 WARN: card declined';
  fleet.log(line, { service: 'billing' });
  await view.resize(80, 24);
  await view.waitFor(/INFO +card declined {2}\w+=/);
});

test('patterns put the new one first, open their entries, and can be hidden', async () => {
  const fleet = smallFleet();
  const now = Date.now();
  for (let at = 0; at < 200; at++)
    fleet.log(`charge ${at} done`, { service: 'billing', time: now - 50_000 + at * 200 });
  fleet.addWorker('billing', { startedAt: now - 5000 });
  for (const ms of [400, 412]) fleet.log(`timeout after ${ms} ms`, { service: 'billing', level: 4, time: now - ms });
  const view = await openView(fleet);
  await view.waitFor('202 entries');
  await view.press('l', 'P');
  await view.waitFor(
    /> NEW +2 +ERROR .* timeout after <\*>.*\n.* 200 +INFO .* charge <\*> done +billing +[\d:]{8} +[\d:]{8}/,
  );
  expect(view.text()).toContain('new since a worker was replaced');
  await view.press('enter');
  await view.waitFor('2 of 202 entries');
  expect(view.text()).not.toContain('charge');
  await view.press('escape', 'down', 'h');
  expect(view.cursor()).toMatch(/hidden +200/);
  await view.press('escape');
  await view.waitFor(/1 pattern hidden.*2 of 202 entries/s);
  await view.press('escape');
  await view.waitFor('202 of 202 entries');
});

test('the histogram shows when errors came, and keys jump to them and to a time', async () => {
  const fleet = smallFleet();
  const now = Date.now();
  for (let at = 0; at < 600; at++) {
    const level = at === 60 || at === 300 ? 4 : 7;
    fleet.log(`second ${at}.`, { service: 'billing', level, time: now - (600 - at) * 1000 });
  }
  const view = await openView(fleet);
  await view.waitFor('600 entries');
  await view.press('l');
  // The axis ends at the last entry once all of them are counted.
  await view.waitFor(new RegExp(` {20}${formatClock(now - 1000)} `));
  const errors = /errors +([▁-█]+)/.exec(view.text())[1];
  const spikes = [...errors.matchAll(/[^▁]/g)].map(({ index }) => Math.round((10 * index) / errors.length));
  expect(spikes).toEqual([1, 5]);
  await view.press('e');
  expect(view.cursor()).toContain('second 300.');
  expect(view.line(/▲/).indexOf('▲')).toBe(view.line(/│ errors/).search(/[^▁ ]▁+ *│$/));
  await view.press('E');
  expect(view.cursor()).toContain('second 60.');
  await view.press('e', 'e');
  expect(view.hints()).toContain('No later error');
  await view.press('T');
  await view.send(`\x1b[200~${new Date(now - 120_000).toISOString()}\x1b[201~`);
  await view.press('enter');
  expect(view.cursor()).toContain('second 480.');
  await view.type('Tsoon');
  await view.press('enter');
  expect(view.hints()).toContain('not "soon"');
});

test('a writer with no pid, such as a pod, is told from its neighbours by name', async () => {
  const { fleet, view } = await openLogs();
  fleet.log('from a pod', { service: 'billing', host: 'node-1', pool: 'billing-b7mnh', pid: null });
  await view.waitFor(/node-1:billing-b7mnh +INFO +from a pod/);
});
