import { expect, test } from 'vitest';
import { madeUpSource } from './made-up-source.ts';
import { openView, smallFleet } from './view.ts';

test('a column of dashes has no trend, and on a narrow screen gives way to known figures', async () => {
  const fleet = madeUpSource();
  const metrics = { loadPercent: null, cpuPercent: null, memoryBytes: null };
  fleet.addWorker('transactional-mail', { metrics, queues: ['mail'] });
  fleet.addQueue('mail');
  const view = await openView(fleet, { width: 160 });
  expect(view.line(/SERVICE/)).toMatch(/ERR% +LOAD +CPU +MEM +QUEUED/);
  await view.resize(72, 24);
  expect(view.line(/SERVICE/)).toMatch(/ERR% +QUEUED/);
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
  fleet.jobs.failed.push({ id: '1', queue: 'mail', name: 'Send', state: 'dead', error: 'no route', time: 0 });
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
