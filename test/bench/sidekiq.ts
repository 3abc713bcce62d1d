import { hivetopBin } from '../support/cli.ts';
import { onCleanup } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { failedJob, jobPayload, largeSidekiq, writeHeartbeat } from '../support/sidekiq.ts';
import { startInTerminal } from '../support/terminal.ts';
import { type Result, timeCommands } from './measure.ts';
import { steadyCpu } from './shared/watching.ts';

/** sidekiqmon prints processes, queues and the sizes of the sets. hivetop also splits those by queue. */
function timeBoth(size: string, { url }, runs: number): Result {
  const commands = [[process.execPath, hivetopBin, 'top', '--json', url], ['sidekiqmon']];
  const [ours, value] = timeCommands(commands, { runs, env: { REDIS_URL: url } });
  return { work: `Sidekiq top --json, ${size}`, unit: 'ms', ours, peer: { name: 'sidekiqmon', value } };
}

/** Each of the `count` processes beats every 10 s, and as in a real fleet not all in the same second. */
async function watch(size: string, server, { count, beatOne }, target?: number): Promise<Result[]> {
  await Promise.all(Array.from({ length: count }, (_, at) => beatOne(at)));
  let second = 0;
  const timer = setInterval(() => {
    for (let at = second++ % 10; at < count; at += 10) beatOne(at);
  }, 1000);
  onCleanup(() => clearInterval(timer));
  const dashboard = startInTerminal(process.execPath, [hivetopBin, server.url]);
  await dashboard.waitFor('service-', 30_000);
  const [ours, redis] = await steadyCpu([dashboard.pid, server.process.pid]);
  dashboard.child.kill();
  clearInterval(timer);
  return [
    { work: `Sidekiq CPU while watching ${size}`, unit: '%', ours, target },
    { work: `Redis CPU meanwhile, heartbeats included`, unit: '%', ours: redis },
  ];
}

async function small(): Promise<Result[]> {
  const server = await startRedis();
  const client = redisClient(server);
  const all = Array.from({ length: 10 }, (_, at) => at);
  const startedAt = Date.now() / 1000 - 600;
  for (const at of all) {
    const queue = `q${at}`;
    await client.sadd('queues', queue);
    await client.lpush(`queue:${queue}`, ...all.map(() => JSON.stringify(jobPayload('Mail', [at], { queue }))));
    await client.zadd(
      'dead',
      ...all.flatMap((age) => [startedAt - at - age / 10, failedJob('Mail', 'no answer', { queue })]),
    );
  }
  const info = (at: number) => ({
    tag: `service-${at % 3}`,
    queues: [`q${at}`],
    version: '8.1.7',
    started_at: startedAt,
  });
  const beatOne = (at: number) =>
    Promise.all([client.incrby('stat:processed', 20), writeHeartbeat(client, 1000 + at, { info: info(at) })]);
  await Promise.all(all.map(beatOne));
  const size = '10 processes and queues';
  return [timeBoth(size, server, 11), ...(await watch(size, server, { count: 10, beatOne }, 1))];
}

async function large(): Promise<Result[]> {
  const server = await startRedis();
  const client = redisClient(server);
  const { beat, beatOne } = await largeSidekiq(client);
  const size = '1,000 processes and queues';
  await beat();
  const results = [
    timeBoth(`${size}, 100,000 failed jobs`, server, 5),
    ...(await watch(size, server, { count: 1000, beatOne })),
  ];
  await Promise.all([client.unlink('retry'), beat()]);
  return [...results, timeBoth(`${size}, 10,000 failed jobs`, server, 5)];
}

export async function run(): Promise<Result[]> {
  return [...(await small()), ...(await large())];
}
