import { expect, test } from 'vitest';
import { madeUpSource } from './made-up-source.ts';
import { openView, smallFleet } from './view.ts';

test('a column that no source fills is out of sight, until one does', async () => {
  const fleet = madeUpSource();
  const metrics = { loadPercent: null, cpuPercent: null, memoryBytes: null };
  fleet.addWorker('mail', { metrics, queues: ['mail'] });
  fleet.addQueue('mail', { active: null, delayed: null });
  const view = await openView(fleet);
  expect(view.line(/SERVICE/)).toMatch(/ERR% +QUEUED/);
  await view.press('5');
  expect(view.line(/QUEUE /)).not.toMatch(/ACTIVE|DELAYED/);
  await view.press('2');
  expect(view.line(/SERVICE/)).not.toMatch(/CPU|MEM|LOAD|NOTIF/);
  await view.press('d');
  expect(view.text()).not.toContain('Notifications');
  await view.press('escape');
  fleet.addWorker('mail');
  await view.waitFor(/CPU.* MEM.* MEM GROWTH/);
});

test('a worker with no pid goes by its name, in a column of its own', async () => {
  const fleet = madeUpSource();
  fleet.addWorker('mail', { pid: null, label: '10.0.0.7:51234' });
  const view = await openView(fleet);
  await view.press('2');
  expect(view.line(/SERVICE/)).not.toContain('PID');
  expect(view.cursor().indexOf('10.0.0.7:51234')).toBe(view.line(/SERVICE/).indexOf('NAME'));
});

test('a lower bound that any process meets is not shown as a figure', async () => {
  const fleet = madeUpSource();
  fleet.addWorker('mail', { metrics: { cpuPercent: 0.2 } });
  fleet.addWorker('mail', { metrics: { cpuPercent: null } });
  const view = await openView(fleet);
  expect(view.lines()[1]).toContain('<1% CPU in 1 of the workers');
  expect(view.cursor()).not.toContain('≥0%');
});

test('the details of a service with no keeper say which source would add one', async () => {
  const fleet = madeUpSource();
  fleet.system = { ...fleet.system, role: 'jobs' };
  fleet.addWorker('mail');
  const view = await openView(fleet);
  await view.press('d');
  expect(view.text()).toMatch(/CPU, logs and restart.*pm2:.*systemd:.*docker:.*kubernetes:.*supervisor:.*hivetop run/s);
  const kept = await openView(smallFleet());
  await kept.press('d');
  expect(kept.text()).not.toContain('pm2://');
});

test('no room goes to the chart of a figure that no source gives', async () => {
  const fleet = madeUpSource();
  fleet.addWorker('mail', { metrics: { jobsPerSec: null, errorsPerSec: null, loadPercent: null } });
  const view = await openView(fleet);
  await view.waitFor(/^╭─ CPU .*╮╭─ Memory [^╮]*╮$/m);
});

test('the workers of a lost source that only counts them are unknown, not 0', async () => {
  const fleet = madeUpSource();
  fleet.report = { services: [{ name: 'video', workerCount: 2 }] };
  const view = await openView(fleet);
  expect(view.lines()[1]).toContain('2 workers');
  fleet.failure = 'the server went away';
  await view.waitFor('? STALE');
  expect(view.lines()[1]).toContain('- workers');
});

test('the jobs of a lost source are dimmed', async () => {
  const fleet = smallFleet();
  fleet.addQueue('mail', { failed: 1 });
  fleet.addJob('failed', { queueId: 'mail', error: 'no route' });
  const view = await openView(fleet);
  await view.press('5', 'enter');
  await view.waitFor('no route');
  const styleOfError = () => view.raw().split('no route')[0].split('\x1b').at(-1).slice(0, 3);
  expect(styleOfError()).not.toBe('[2m');
  fleet.failure = 'the server went away';
  await view.waitFor('5 unknown');
  expect(styleOfError()).toBe('[2m');
});

test('an empty log pane does not claim that nothing was logged', async () => {
  const fleet = smallFleet();
  const view = await openView(fleet);
  await view.waitFor('No log entry has arrived.');
  fleet.log('sent');
  await view.waitFor('No logs from billing yet.');
});

test('a stopped service does not blame its system for its unknown figures', async () => {
  const fleet = madeUpSource();
  fleet.addWorker('cron', { state: 'stopped', pid: null, metrics: { cpuPercent: null } });
  const view = await openView(fleet);
  await view.press('d');
  expect(view.line(/│ CPU/)).toContain('unknown: no worker is running');
});

test('what could not be judged is not green, and says why', async () => {
  const fleet = smallFleet();
  const view = await openView(fleet);
  expect(view.raw()).toContain('\x1b[32mNo findings');
  fleet.addWorker('cron', { metrics: { errorsPerSec: null } });
  await view.waitFor('No findings   ? not judged: errors of cron');
  expect(view.raw()).not.toContain('\x1b[32mNo findings');
  expect(view.line(/^│ . cron/)).toMatch(/cron +\? ok/);
  expect(view.line(/^│ . mail/)).toMatch(/mail +ok/);
  await view.press('down', 'd');
  expect(view.line(/^│ \? not judged/)).toContain('errors of cron');
});

test('an unfinished search shows its progress, and marks the totals', async () => {
  const fleet = smallFleet();
  fleet.addQueue('mail', { waiting: 12, failed: 3, bounds: { failed: 'atLeast' } });
  fleet.report = { pending: [{ kind: 'search', done: 0.4 }] };
  const view = await openView(fleet);
  await view.waitFor(/test:\/\/fleet searching, 40%/);
  expect(view.lines()[1]).toMatch(/≥2 services +≥5 workers .* ≥12 queued/);
  expect(view.lines()[2]).toContain('still searching');
  await view.press('5');
  expect(view.cursor()).toMatch(/ ≥3 /);
});

test('of two queues with one name, only the unserved one shows it', async () => {
  const fleet = smallFleet();
  fleet.addQueue('default', { id: 'a', waiting: 5, consumers: 0, jobsPerSec: 0 });
  fleet.addQueue('default', { id: 'b' });
  const view = await openView(fleet);
  await view.press('5');
  await view.waitFor('! UNSERVED');
  expect(view.text().match(/! UNSERVED/g)).toHaveLength(1);
});

test('the header names --insecure, however narrow it is', async () => {
  const view = await openView(smallFleet(), { width: 40, settings: { tls: { insecure: true } } });
  expect(view.lines()[0]).toContain('--insecure');
});
