import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { changeCount } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';
import { watch } from './fixtures.ts';

let redis;
let app;
let workers;

beforeAll(async () => {
  redis = await startRedis();
  app = sidekiqApp(redis);
  workers = [await app.start(), await app.start()];
});

test.concurrent.for([3600, -3600])(
  'a clock that is %i s off and counters that are reset give no wrong rate or age',
  { timeout: 120_000 },
  async (skewSec, { expect, onTestFinished }) => {
    const server = await startRedis();
    const skewed = sidekiqApp(server);
    const began = Date.now();
    const worker = await skewed.start({ skewSec });
    await skewed.client.incrby('stat:processed', 5_000_000);
    await skewed.push('WorkJob', [-1, 600]);
    await skewed.push('FailJob', ['declined'], { retry: 0 });
    const feed = skewed.feed(10);
    await eventually(async () => (await skewed.client.get('stat:processed')) > 5_000_000, 40_000);
    const { session, fleet, logs } = await watch(server.url, { history: 5, onTestFinished });
    const rates = [];
    session.fleet.subscribe(() => rates.push(session.fleet.snapshot.totals.metrics.jobsPerSec));
    await eventually(() => rates.at(-1), 40_000);
    await skewed.client.mset('stat:processed', 0, 'stat:failed', 0);
    await eventually(() => rates.at(-1) === null, 40_000);
    await eventually(() => rates.at(-1), 40_000);
    for (const rate of rates.filter((rate) => rate !== null)) expect(Math.abs(rate - 10)).toBeLessThan(2);

    const [row] = fleet().workers;
    expect(row.state).toBe('running');
    for (const time of [row.startedAt, row.jobs[0].startedAt, logs[0].time]) {
      expect(time).toBeGreaterThan(began - 3000);
      expect(time).toBeLessThan(Date.now() + 3000);
    }
    await Promise.all([feed.stop(), worker.kill()]);
  },
);

test.concurrent('a steady 20 jobs a second reads within 10%, on every poll and by command', {
  timeout: 120_000,
}, async ({ expect, onTestFinished }) => {
  const feed = app.feed(20);
  // The first counts cover a time when there was no load.
  await eventually(async () => (await app.client.get('stat:processed')) > 250, 40_000);
  const { fleet } = await watch(redis.url, { onTestFinished });
  const rate = () => fleet().services[0].metrics.jobsPerSec;
  const [printed, hasty] = await Promise.all([
    topJson(redis.url, '--window', '15'),
    hivetop(['top', '--json', '--window', '0', redis.url]),
  ]);
  const rates = [printed.services[0].jobsPerSec, await eventually(rate)];
  for (let poll = 0; poll < 12; poll++) rates.push(await sleep(1000).then(rate));
  await feed.stop();
  for (const shown of rates) expect(Math.abs(shown - 20)).toBeLessThan(2);
  expect(printed.services).toMatchObject([{ name: 'shop', workers: 2, errorsPerSec: 0 }]);
  expect(printed.workers.map((worker) => worker.jobsPerSec)).toEqual([null, null]);
  expect(JSON.parse(hasty.stdout).services[0].jobsPerSec).toBeNull();
  expect(hasty.stderr).toMatch(/rates are unknown .* use --window \d+/);
});

test('a process on this machine shows its CPU, memory, load and running job', async () => {
  await app.push('WorkJob', [-1, 600]);
  const { fleet } = await watch(redis.url);
  const busy = await eventually(() =>
    fleet().workers.find((row) => row.jobs.some((job) => Date.now() - job.startedAt > 1500) && row.busy === 1),
  );
  expect(busy).toMatchObject({
    host: hostname(),
    metrics: { loadPercent: 20 },
    jobs: [{ name: 'WorkJob', queue: 'default' }],
  });
  const printed = await topJson(redis.url);
  expect(printed.workers.map(({ pid }) => pid).sort()).toEqual(workers.map(({ pid }) => pid).sort());
  for (const { cpuPercent, memoryBytes } of printed.workers) {
    expect(cpuPercent).toEqual(expect.any(Number));
    expect(memoryBytes).toBeGreaterThan(10e6);
  }
  const { stdout } = await hivetop(['queue', 'active', redis.url, '--json']);
  expect(JSON.parse(stdout)).toContainEqual(expect.objectContaining({ name: 'WorkJob', state: 'active' }));
});

test('a failure reaches the log stream and the history, and runs again when retried', async () => {
  const { logs } = await watch(redis.url);
  const { jid } = await app.push('FailJob', ['card \x1b[31mdeclined'], { backtrace: true, retry: 0 });
  const message = `FailJob died: ArgumentError: card declined {"jid":"${jid}","queue":"default","attempt":1}`;
  await eventually(() => logs.length > 0);
  expect(logs).toMatchObject([{ service: 'shop', level: 4, message }]);
  expect(jsonLines((await hivetop(['logs', redis.url, '--json'])).stdout)).toMatchObject([{ message }]);

  const [job] = JSON.parse((await hivetop(['queue', 'failed', redis.url, '--id', jid, '--json'])).stdout);
  expect(job).toMatchObject({ state: 'dead', arguments: '["card \\u001b[31mdeclined"]' });
  expect(job.backtrace[0]).toMatch(/sidekiq-app\.rb:\d+/);

  expect(await hivetop(['queue', 'retry', redis.url, '--queue', 'default', '--id', jid, '--yes'])).toMatchObject({
    code: 0,
  });
  await eventually(() => logs.length === 2);
  expect(await app.client.zcard('dead')).toBe(1);
});

test('looking writes nothing', async () => {
  await app.push('WorkJob', [], { queue: 'unserved' });
  for (const worker of workers) worker.signal('SIGSTOP');
  const looks = [
    ['top', '--json'],
    ['check'],
    ['logs'],
    ['restart', '--all', '--dry-run'],
    ['queue', 'retry', '-q', 'default', '--all', '--dry-run'],
  ];
  const lists = ['list', 'failed', 'waiting', 'delayed', 'active'].map((verb) => ['queue', verb]);
  const before = await changeCount(app.client);
  const runs = await Promise.all([...looks, ...lists].map((args) => hivetop([...args, redis.url])));
  expect(runs.filter(({ code }) => code > 2)).toEqual([]);
  expect(await changeCount(app.client)).toBe(before);
});

test('a process that stops beating is no worker, though its keys remain', { timeout: 60_000 }, async () => {
  const { fleet } = await watch(redis.url);
  await eventually(() => fleet().workers.length === 0, 40_000);
  expect(await app.processes()).toHaveLength(2);
  expect(fleet().sources[0].notices.join()).toMatch(/left out 2 processes whose heartbeat has stopped/);
});
