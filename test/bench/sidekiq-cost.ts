import { setTimeout as sleep } from 'node:timers/promises';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { hivetop } from '../support/cli.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { failedJob, fillFailures, keepBeating } from '../support/sidekiq.ts';
import type { Result } from './measure.ts';

const windowSec = 30;

async function watch(port: number, intervalMs: number | null = null) {
  const session = await Session.open({ ...defaultSettings, intervalMs, sources: [`redis://127.0.0.1:${port}`] });
  onCleanup(() => session.close());
  await session.requireSources();
  return session;
}

async function sidekiq(processes: number, queues: number) {
  const server = await startRedis();
  const client = redisClient(server);
  await keepBeating(
    client,
    Array.from({ length: processes }, (_, at) => ({ queues: ['default', `q${at % queues}`] })),
  );
  return { server, client };
}

async function idle(processes: number, intervalMs: number | null, target: number): Promise<Result[]> {
  const { server, client } = await sidekiq(processes, processes / 2);
  await Promise.all([fillFailures(client, 'dead', 20, 0), fillFailures(client, 'retry', 20, 4e9)]);
  await watch(server.port, intervalMs);
  await sleep(12_000);
  await client.config('RESETSTAT');
  await sleep(windowSec * 1000);
  const calls = [
    ...(await client.info('commandstats')).matchAll(/cmdstat_(?!hset|pexpire|sadd|config)\S+?:calls=(\d+)/g),
  ];
  const ours = calls.reduce((sum, [, count]) => sum + Number(count), 0) / windowSec;
  return [
    {
      work: `Idle Sidekiq, ${processes} processes${intervalMs ? ', --interval 5' : ''}`,
      unit: 'commands/s',
      ours,
      target,
    },
  ];
}

/** Half of the new failures are first ones, and half land anywhere in the set. */
async function manyRetries(): Promise<Result[]> {
  const { server, client } = await sidekiq(2, 1);
  await fillFailures(client, 'retry', 100_000, Date.now() / 1000 + 100);
  const fail = (): void => {
    const now = Date.now() / 1000;
    const dueAt = now + (Math.random() < 0.5 ? 15 + 10 * Math.random() : 100_000 * Math.random());
    void client
      .pipeline()
      .zadd('retry', dueAt, failedJob('A', 'x'.repeat(750)))
      .incr('stat:failed')
      .incr('stat:processed')
      .zremrangebyscore('retry', 0, now)
      .exec();
  };
  const timer = setInterval(fail, 20);
  onCleanup(() => clearInterval(timer));
  const [proxy, checkProxy] = await Promise.all([startProxy(server.port), startProxy(server.port)]);
  const session = await watch(proxy.port);
  await eventually(() => session.fleet.publish().queues.some(({ failed }) => failed >= 100_000), 30_000);
  const before = proxy.bytesDown + proxy.bytesUp;
  await sleep(windowSec * 1000);
  const ours = (proxy.bytesDown + proxy.bytesUp - before) / windowSec / 1000;
  await hivetop(['check', `redis://127.0.0.1:${checkProxy.port}`]);
  return [
    { work: '100,000 Sidekiq retries and 50 failures a second, both ways', unit: 'kB/s', ours, target: 200 },
    { work: 'The same: what check reads', unit: 'kB', ours: checkProxy.bytesDown / 1000 },
  ];
}

async function thinLink(): Promise<Result[]> {
  const { server, client } = await sidekiq(2, 1);
  await fillFailures(client, 'dead', 5000, 0);
  const session = await watch((await startProxy(server.port, links['1 Mbit/s'])).port);
  let ours = 0;
  for (const end = Date.now() + windowSec * 1000; Date.now() < end; await sleep(100))
    ours = Math.max(ours, (Date.now() - session.fleet.publish().sources[0].seenAt) / 1000);
  return [
    { work: '5,000 dead Sidekiq jobs over 1 Mbit/s: longest time between two polls', unit: 's', ours, target: 3 },
  ];
}

/** These count commands and bytes, so they can run side by side. */
export async function run(): Promise<Result[]> {
  const cases = [
    idle(2, null, 8.5),
    idle(2, 5000, 3),
    idle(100, null, 93),
    idle(100, 5000, 35),
    manyRetries(),
    thinLink(),
  ];
  return (await Promise.all(cases)).flat();
}
