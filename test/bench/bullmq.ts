import { fileURLToPath } from 'node:url';
import { formatCount } from '../../src/text/format.ts';
import { createBullQueue, fillBullQueue, fillLargeFleet } from '../support/bullmq.ts';
import { hivetopBin } from '../support/cli.ts';
import { start } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { startInTerminal } from '../support/terminal.ts';
import { type Result, timeCommands } from './measure.ts';
import { steadyCpu } from './shared/watching.ts';

const getters = fileURLToPath(new URL('bullmq-getters.mjs', import.meta.url));
const peerName = "BullMQ's getters";
/** The peer reads this many failed jobs of each queue. */
const asManyAsPeer = ['-n', '1000'];

function compare(work: string, unit: string, [ours, value]: readonly number[]): Result {
  return { work, unit, ours, peer: { name: peerName, value } };
}

function timeBoth(size: string, server, runs: number): Result[] {
  const ours = (...args: string[]) => [process.execPath, hivetopBin, ...args, server.url, '--json'];
  const peer = (work: string) => [process.execPath, getters, work, String(server.port)];
  return [
    compare(`BullMQ top --json, ${size}`, 'ms', timeCommands([ours('top'), peer('top')], { runs })),
    compare(
      `BullMQ queue failed, ${size}`,
      'ms',
      timeCommands([ours('queue', 'failed', ...asManyAsPeer), peer('failed')], { runs }),
    ),
  ];
}

/** The peer only asks once a second; it draws nothing and has no rates. */
async function watchBoth(size: string, server, services: number): Promise<Result> {
  const dashboard = startInTerminal(process.execPath, [hivetopBin, server.url]);
  const peer = start(process.execPath, [getters, 'watch', String(server.port)]);
  await dashboard.waitFor(`${formatCount(services)} services`, 120_000);
  const percents = await steadyCpu([dashboard.pid, peer.pid]);
  dashboard.child.kill();
  await peer.kill();
  return compare(`BullMQ CPU while watching ${size}`, '%', percents);
}

async function small(): Promise<Result[]> {
  const server = await startRedis();
  const names = ['mail', ...Array.from({ length: 9 }, (_, at) => `tenant-${at}`)];
  for (const name of names) await fillBullQueue(redisClient(server), name, { waiting: 100, failed: 20 });
  const timings = timeBoth('10 queues', server, 9);
  const mail = await createBullQueue(server);
  const worker = await mail.startWorker();
  const idle = await watchBoth('10 idle queues', server, 10);
  const feed = mail.feed(20);
  const watching = await watchBoth('10 queues, 20 jobs/s', server, 10);
  await feed.stop();
  await worker.kill();
  return [...timings, idle, watching];
}

async function large(): Promise<Result[]> {
  const server = await startRedis();
  await fillLargeFleet(redisClient(server));
  const size = '1,000 queues, 1.1M jobs';
  const named = [
    [
      process.execPath,
      hivetopBin,
      'queue',
      'failed',
      `${server.url}?prefix=bull`,
      '-q',
      'mail',
      '--json',
      ...asManyAsPeer,
    ],
    [process.execPath, getters, 'failed', String(server.port), 'mail'],
  ];
  return [
    ...timeBoth(size, server, 3),
    compare(`BullMQ queue failed, one named of ${size}`, 'ms', timeCommands(named, { runs: 7 })),
    await watchBoth(size, server, 1000),
  ];
}

export async function run(): Promise<Result[]> {
  return [...(await small()), ...(await large())];
}
