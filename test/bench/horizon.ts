import { setTimeout as sleep } from 'node:timers/promises';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { addFailures, beat } from '../horizon/keys.ts';
import { hivetopBin } from '../support/cli.ts';
import { onCleanup } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { type Result, timeCommands } from './measure.ts';
import { queue, slowestOf } from './shared/jobs.ts';
import { timeTop } from './shared/watching.ts';

const windowSec = 10;

/** What an open session reads in a second, once it has counted the failed jobs. */
async function watchingBytes(port: number): Promise<number> {
  const proxy = await startProxy(port);
  const session = await Session.open({ ...defaultSettings, sources: [`redis://127.0.0.1:${proxy.port}`] });
  onCleanup(() => session.close());
  await session.requireSources();
  do await sleep(2000);
  while (session.fleet.publish().sources[0].searching);
  const before = proxy.bytesDown + proxy.bytesUp;
  await sleep(windowSec * 1000);
  session.close();
  return (proxy.bytesDown + proxy.bytesUp - before) / windowSec / 1000;
}

async function manyFailures(): Promise<Result[]> {
  const server = await startRedis();
  const client = redisClient(server);
  await beat(client, { queues: ['mail'] });
  for (let batch = 0; batch < 50; batch++) {
    const message = (at: number): string => (batch === 20 && at === 0 ? 'order 412776 is locked' : 'no answer');
    await addFailures(client, { count: 1000, queue: 'mail', frames: 40, agoSec: 7200, message });
  }
  const work = 'Horizon, 50,000 failed jobs with 5 kB traces';
  const top = [process.execPath, hivetopBin, 'top', '--json', '--window', '0', server.url];
  const [counted] = timeCommands([top], { runs: 3 });
  let found = 0;
  const slowest = await slowestOf(client, () => {
    [found] = timeCommands([queue('failed', server.url, '--error', '412776')], { runs: 1 });
  });
  const timer = setInterval(() => addFailures(client, { count: 5, queue: 'mail', frames: 40 }), 100);
  const watching = await watchingBytes(server.port).finally(() => clearInterval(timer));
  await server.kill();
  return [
    { work: `${work}: top --json, each counted for its queue`, unit: 'ms', ours: counted },
    { work: 'The same: find one by its exception', unit: 'ms', ours: found },
    { work: 'the slowest Redis command meanwhile', unit: 'ms', ours: slowest, target: 10 },
    { work: 'The same: watching 50 new failures a second, both ways', unit: 'kB/s', ours: watching },
  ];
}

async function manySupervisors(): Promise<Result[]> {
  const server = await startRedis();
  const names = Array.from({ length: 10 }, (_, at) => `supervisor-${at}`);
  await beat(redisClient(server), { hosts: 50, names, queues: names.map((_, at) => `q${at}`) });
  const work = 'Horizon, 500 supervisors on 50 hosts';
  return [
    timeTop(work, server.url),
    { work: `${work}: watching, both ways`, unit: 'kB/s', ours: await watchingBytes(server.port) },
  ];
}

export async function run(): Promise<Result[]> {
  return [...(await manyFailures()), ...(await manySupervisors())];
}
