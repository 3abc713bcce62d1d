import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { FlowProducer, Queue, Worker } from 'bullmq5';
import { describe, expect, onTestFinished, test } from 'vitest';
import { jsonLines } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { openView, smallFleet } from './view.ts';

async function find(view, text) {
  await view.type(text);
  await view.press('enter');
}

describe('on a made-up source', () => {
  async function openQueue(settings) {
    const fleet = smallFleet();
    fleet.addQueue('orders', { waiting: 1, failed: 4, oldestWaitSec: 95 });
    fleet.addJob('failed', { name: 'Charge', error: 'timeout after 400 ms' });
    fleet.addJob('failed', { name: 'Charge', error: 'timeout after 412 ms' });
    fleet.addJob('failed', { name: 'Ship', error: 'no address', arguments: '{"order":77,"token":"s3cret"}' });
    fleet.addJob('failed', { name: 'Charge', error: 'card declined' });
    fleet.addJob('waiting', { name: 'Pack' });
    const view = await openView(fleet, { settings });
    await view.press('5');
    return { fleet, view };
  }

  test('failures are grouped by error or by class, and a job shows its arguments, masked until asked', async () => {
    const { view } = await openQueue();
    await view.press('enter');
    await view.waitFor(/> Charge +2 .*timeout after <\*>/);
    await view.press('b');
    await view.waitFor(/> Charge +3 .*2 kinds of error/);
    await view.press('down', 'enter');
    await view.waitFor(/> 3 .*"order":77/);
    expect(view.text()).not.toContain('s3cret');
    await view.press('v');
    await view.waitFor('s3cret');
    await view.press('v');
    await view.waitFor('"order":77');
    await view.press('enter');
    await view.waitFor(/Job 3.*no address.*"order":77.*pay\.js:7.*No promote: it has no delayed jobs/s);
    expect(view.text()).not.toContain('s3cret');
    await view.press('escape', 'escape', 'right');
    await view.waitFor(/> 5 .*Pack/);
    expect(view.hints()).not.toMatch(/retry|delete/);
  });

  test('Ctrl-S saves the marked groups to a private file, with their secrets masked', async () => {
    const { view } = await openQueue();
    const file = join(tempDir(), 'rest.jsonl');
    await view.press('enter');
    await view.waitFor('failed (3)');
    await view.press('down', 'space', 'down', 'space', 'ctrl-s', 'ctrl-u');
    await view.send(`${file}\r`);
    await view.waitFor('Saved 2 jobs');
    expect(jsonLines(readFileSync(file, 'utf8'))).toMatchObject([
      { id: '3', queue: 'orders', name: 'Ship', error: 'no address', arguments: '{"order":77,"token":"***"}' },
      { id: '4', error: 'card declined' },
    ]);
    expect(statSync(file).mode & 0o777).toBe(0o600);
  });

  test('a job class opens its jobs', async () => {
    const { fleet, view } = await openQueue();
    fleet.report = { jobClasses: [{ name: 'Charge', jobsPerSec: 1, errorsPerSec: 0, meanMs: 5 }] };
    await view.press('6');
    await view.waitFor('> Charge');
    await view.press('enter');
    await view.waitFor('Jobs of Charge (3)');
  });

  test('a key acts on the group, on every group under a filter, or on the marked jobs', async () => {
    const { fleet, view } = await openQueue();
    await view.press('enter');
    await view.waitFor('> Charge');
    await view.press('r');
    await view.waitFor('Retry 2 failed jobs');
    await view.press('escape');
    await find(view, '/Charge');
    await view.press('r');
    await view.waitFor('Retry 3 failed jobs');
    await view.press('escape', 'escape', 'b', 'b');
    await view.waitFor('> 1 ');
    await view.press('space', 'G', 'space', 'r');
    await view.waitFor('> No <');
    await view.press('y');
    await view.waitFor('DONE');
    expect(fleet.writes.sort()).toEqual(['retry 1', 'retry 4']);
  });

  test('a search streams, shows its progress, and can be stopped', async () => {
    const { fleet, view } = await openQueue();
    let open;
    fleet.gates.set('4', new Promise((resolve) => (open = resolve)));
    await find(view, 'Fclass:charge');
    await view.waitFor('Find /class:charge/ (2)');
    expect(view.text()).toContain('read 4 of 5 jobs, found 2');
    await view.press('escape');
    open();
    await view.waitFor('stopped: read 4 of 5');
    await view.press('ctrl-r');
    await view.waitFor('Find /class:charge/ (3)');
  });

  test('a bad search, limit or rate is named and starts nothing', async () => {
    const { fleet, view } = await openQueue();
    await find(view, 'Fa(');
    expect(view.hints()).toContain('/a(/ is not a valid regex');
    await find(view, 'Fstate:lost');
    expect(view.hints()).toContain('"lost" is not a state');
    expect(fleet.reads).toBe(0);
    await view.press('r');
    await view.waitFor('Retry 4 failed jobs');
    await find(view, 'l1.5');
    expect(view.hints()).toContain('The limit must be a whole number');
    expect(view.text()).toContain('Limit: none');
  });

  test('a read-only session offers no write, and the queue can be paused otherwise', async () => {
    const locked = await openQueue({ readOnly: true });
    expect(locked.view.hints()).not.toMatch(/retry|delete|pause/);
    const { fleet, view } = await openQueue();
    await view.press('z', 'y');
    await view.waitFor('did pause orders');
    expect(fleet.writes).toEqual(['pause orders']);
  });

  test("one key shows a job's lines from every service", async () => {
    const { fleet, view } = await openQueue();
    fleet.log('charging {"jobId":3}', { service: 'billing' });
    fleet.log('job 3 sent');
    fleet.log('3 retries left for job 31');
    await find(view, 'Fid:3');
    await view.waitFor('> 3 ');
    await view.press('l');
    await view.waitFor('2 of 3 entries');
    expect(view.text()).toMatch(/Logs: job 3.*charging.*job 3 sent/s);
  });
});

describe('on BullMQ', () => {
  async function openShop() {
    const { url, port } = await startRedis();
    const connection = { port, host: '127.0.0.1' };
    const queue = new Queue('orders', { connection });
    onTestFinished(() => queue.close());
    return { url, connection, queue };
  }

  test("a job's lines are not those of another queue's job with the same number", async () => {
    const { url, connection, queue } = await openShop();
    const other = new Queue('mail', { connection });
    const fail = async ({ name }) => Promise.reject(new Error(`${name} broke`));
    const workers = [queue, other].map(({ name }) => new Worker(name, fail, { connection }));
    onTestFinished(() => Promise.all([other, ...workers].map((one) => one.close())));
    await Promise.all([queue.add('Pack', {}), other.add('Send', {})]);
    await eventually(async () => (await queue.getFailedCount()) + (await other.getFailedCount()) === 2);
    const view = await openView(url);
    await view.waitFor('2 services');
    await find(view, 'FPack');
    await view.waitFor(/> 1 .*Pack/);
    await view.press('l');
    await view.waitFor('1 of 2 entries');
    expect(view.text()).toContain('Pack broke');
    expect(view.text()).not.toMatch(/ERROR .*Send broke/);
  });

  test('a delete reaches every match, beyond those listed, and undo puts them back', async () => {
    const { url, queue } = await openShop();
    await queue.addBulk(
      Array.from({ length: 3000 }, (_, at) => ({ name: 'Send', data: { to: at % 2 ? 'junk' : 'ann' } })),
    );
    const view = await openView(url);
    await view.waitFor('3,000 queued');
    await find(view, 'Fargs:junk');
    await view.waitFor('only the first 1,000 are listed');
    await view.press('x');
    await view.waitFor(/Delete 1,500 .*waiting/);
    await view.press('y');
    await view.waitFor(/DONE.*u undo/s);
    expect(await queue.getWaitingCount()).toBe(1500);
    await view.press('escape');
    await view.waitFor('No job matches');
    await view.press('u');
    await view.waitFor('Restore 1,500 jobs');
    await view.press('y');
    await eventually(async () => (await queue.getWaitingCount()) === 3000);
  });

  test('delayed jobs are run now, up to a limit and at a rate, and that can be stopped', async () => {
    const { url, queue } = await openShop();
    await queue.addBulk(Array.from({ length: 500 }, () => ({ name: 'Remind', opts: { delay: 3_600_000 } })));
    const view = await openView(url);
    await view.press('5');
    await view.waitFor('run delayed');
    await view.press('n');
    await view.waitFor('Promote 500 delayed jobs');
    await find(view, 'l400');
    await find(view, 't5');
    await view.waitFor(/Promote 400 delayed jobs.*At 5 a second/s);
    await view.press('y');
    await eventually(async () => (await queue.getWaitingCount()) > 0);
    await view.press('x');
    await view.waitFor('STOPPED');
    const waiting = await queue.getWaitingCount();
    expect(waiting).toBeLessThan(400);
    expect(view.text()).toMatch(new RegExp(`\\b${waiting}\\b.* 400`));
    expect(await queue.getDelayedCount()).toBe(500 - waiting);
  });

  test('running jobs come longest first, with progress, and a job names its parent', async () => {
    const { url, connection, queue } = await openShop();
    const flows = new FlowProducer({ connection });
    const work = (job) => job.updateProgress(40).then(() => new Promise(() => {}));
    const worker = new Worker('orders', work, { connection, concurrency: 2 });
    onTestFinished(() => Promise.all([flows.close(), worker.close(true)]));
    await flows.add({ name: 'Invoice', queueName: 'orders', children: [{ name: 'Render', queueName: 'orders' }] });
    const view = await openView(url);
    await view.press('8');
    await view.waitFor(/> Render .* [2-9]s +40%/);
    await queue.add('Archive', {});
    await view.waitFor(/> Render .*\n.* Archive /);
    await view.press('enter');
    await view.waitFor(/Parent +.*Invoice/);
  });
});
