import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { type Result, timeCommands } from './measure.ts';
import { fillSidekiq, peerScript, queue, slowestOf } from './shared/jobs.ts';

export async function run(): Promise<Result[]> {
  const server = await startRedis();
  const client = redisClient(server);
  async function time(command: string[], jobs: number): Promise<{ ms: number; slowest: number }> {
    await fillSidekiq(client, jobs);
    let ms = 0;
    const slowest = await slowestOf(client, () => {
      [ms] = timeCommands([command], { runs: 1, env: { REDIS_URL: server.url } });
    });
    if ((await client.llen('queue:mail')) !== jobs * 0.8) throw new Error(`${command[0]} deleted the wrong jobs`);
    return { ms, slowest };
  }
  const ours = queue('delete', server.url, '-q', 'mail', '--state', 'waiting', '--args', 'junk', '-y');
  const [small, api] = [
    await time(ours, 50_000),
    await time(['ruby', peerScript('jobs-peer.rb'), 'delete', 'junk'], 50_000),
  ];
  const large = await time(ours, 500_000);
  await server.kill();
  const peer = { name: "Sidekiq's API", value: api.ms };
  return [
    { work: 'Sidekiq: delete 10,000 jobs among 40,000 waiting', unit: 'ms', ours: small.ms, peer, target: api.ms / 5 },
    { work: 'the slowest Redis command meanwhile', unit: 'ms', ours: small.slowest, target: 10 },
    { work: 'ten times as many', unit: 'ms', ours: large.ms, target: 12 * small.ms },
    { work: 'the slowest Redis command at that size', unit: 'ms', ours: large.slowest, target: 10 },
  ];
}
