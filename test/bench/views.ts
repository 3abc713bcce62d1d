import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startBeekeeper } from '../support/beekeeper.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { failedJob, jobPayload } from '../support/sidekiq.ts';
import { openHivetop } from '../support/terminal.ts';
import { percentile, type Result, residentBytes } from './measure.ts';
import { keyToPaintMs } from './shared/painting.ts';
import { steadyCpu } from './shared/watching.ts';

// Every view, on a large fleet and on one ten times as large. Names are long and wide, and workers come and go.

/** What is done, its key, and what shows once it is. */
type Step = readonly [work: string, key: string, shown: RegExp];

const back = '\x1b';

const commonSteps: Step[] = [
  ['the overview', 'i', /Findings and sources/],
  ['the palette', ':', /Go to/],
  ['the palette', '7', /of [\d,]+ lines/],
  ['the palette', back, /q.* quit/],
  ['a step in time', '[', /PAST/],
  ['a step in time', '0', /WRITES ON/],
];

const workerSteps: Step[] = [
  ['the workers', '2', /Workers.*\(\d/],
  ['a sort', 'C', /JOBS\/s▼/],
  ['a sort', 'I', /PID▲/],
  ['the cursor', 'G', /m([\d,]+)\/\1/],
  ['the cursor', 'g', /m1\/\d/],
  ['a filter', '/', /inverts/],
  ['a filter', '7', /\/7\//],
  ['a filter', back, /q.* quit/],
  ['details', 'd', /Figures/],
  ['the hosts', '3', /Hosts.*\(\d/],
  ['the pools', '4', /Pools.*\(\d/],
  ['the events', '7', /Events.*\(\d/],
  ['the services', '1', /Services.*\(\d/],
  ...commonSteps,
];

const queueSteps: Step[] = [
  ['the queues', '5', /Queues.*\(\d/],
  ['the cursor', 'G', /m([\d,]+)\/\1/],
  ['the cursor', 'g', /m1\/\d/],
  ['details', 'd', /Oldest wait/],
  ...commonSteps,
];

/** The rounds are a few updates apart, so that each view meets new data. */
async function timeViews(
  fleet: string,
  url: string,
  ready: RegExp,
  steps: Step[],
  targets: Record<string, number> = {},
): Promise<Result[]> {
  const terminal = openHivetop([url]);
  await terminal.waitFor(ready, 60_000);
  const [cpu] = await steadyCpu([terminal.pid]);
  // A crowd that has fallen behind sends no reports, and its workers then show as stuck.
  assert.match(terminal.text(), ready);
  const watching = residentBytes(terminal.pid, 'peak') / 2 ** 20;
  const times = steps.map(() => []);
  for (let round = 0; round < 5; round++) {
    for (const [at, [, key, shown]] of steps.entries()) {
      times[at].push(await keyToPaintMs(terminal, key, shown));
      await sleep(150);
    }
    await sleep(2000);
  }
  const afterViews = residentBytes(terminal.pid, 'peak') / 2 ** 20;
  await terminal.kill();
  const medians = times.map((values) => percentile(values, 0.5));
  const slowest = (work: string): number => Math.max(...medians.filter((_, at) => steps[at][0] === work));
  return [
    ...[...new Set(steps.map(([work]) => work))].map((work) => ({
      work: `${fleet}: key to paint, ${work}`,
      unit: 'ms',
      ours: slowest(work),
      target: targets[work],
    })),
    { work: `${fleet}: CPU while watching`, unit: '%', ours: cpu, target: targets.cpu },
    { work: `${fleet}: peak memory while watching`, unit: 'MB', ours: watching, target: targets.megabytes },
    { work: `${fleet}: peak memory with every view in use`, unit: 'MB', ours: afterViews },
  ];
}

async function timeWorkers(app, count: number, targets: Record<string, number>): Promise<Result[]> {
  const crowd = app.crowd(count, count / 10, 'restless');
  const [workers, services] = [count, count / 10].map((number) => number.toLocaleString('en-US'));
  const fleet = `${workers} workers in ${services} services`;
  const ready = new RegExp(`${services} services.*\\n *No findings`);
  const results = await timeViews(fleet, app.url, ready, workerSteps, targets);
  await crowd.kill();
  return results;
}

async function timeQueues(count: number): Promise<Result[]> {
  const server = await startRedis();
  const batch = redisClient(server).pipeline();
  for (let at = 0; at < count; at++) {
    const queue = `請求書の送信-überfällig-${at}`;
    batch.sadd('queues', queue).lpush(`queue:${queue}`, JSON.stringify(jobPayload('MailJob', [], { queue })));
    batch.zadd('dead', Date.now() / 1000, failedJob('MailJob', 'timeout', { queue }));
  }
  await batch.exec();
  const queues = count.toLocaleString('en-US');
  return timeViews(`${queues} unserved queues`, server.url, new RegExp(`${queues} queued`), queueSteps);
}

export async function run(): Promise<Result[]> {
  const app = await startBeekeeper({ main: {} });
  // No supervisor keeps up with 10,000 reports a second.
  await app.pools[0].kill();
  const workers = [
    ...(await timeWorkers(app, 5000, { cpu: 2.5 })),
    ...(await timeWorkers(app, 50_000, { cpu: 10, megabytes: 350, 'a sort': 40, 'a filter': 40 })),
  ];
  return [...workers, ...(await timeQueues(1000)), ...(await timeQueues(10_000))];
}
