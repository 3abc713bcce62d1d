import { fillBullQueue } from '../support/bullmq.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { type Result, timeCommands } from './measure.ts';
import { fillSidekiq, peerScript, queue, slowestOf } from './shared/jobs.ts';

export async function run(): Promise<Result[]> {
  const server = await startRedis();
  const client = redisClient(server);
  const env = { REDIS_URL: server.url };
  await fillSidekiq(client, 500_000);
  const find = (text: string): string[] => queue('find', server.url, '-q', 'mail', '--args', text);
  let ours = 0;
  const slowest = await slowestOf(client, () => {
    [ours] = timeCommands([find('order-412776')], { runs: 3 });
  });
  const [api] = timeCommands([['ruby', peerScript('jobs-peer.rb'), 'find', 'order-412776']], { runs: 1, env });
  await client.flushall();
  await fillBullQueue(client, 'mail', { waiting: 500_000 });
  const script = [process.execPath, peerScript('jobs-peer.mjs'), String(server.port), '412776'];
  const [bull, getJobs] = timeCommands([find('412776'), script], { runs: 1 });
  await server.kill();
  const work = 'find one of 500,000 waiting jobs by argument';
  return [
    { work: `Sidekiq: ${work}`, unit: 'ms', ours, peer: { name: "Sidekiq's API", value: api }, target: 1000 },
    { work: 'the slowest Redis command meanwhile', unit: 'ms', ours: slowest, target: 10 },
    { work: `BullMQ: ${work}`, unit: 'ms', ours: bull, peer: { name: 'getJobs', value: getJobs }, target: getJobs / 3 },
  ];
}
