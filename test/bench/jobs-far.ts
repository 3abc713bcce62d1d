import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { fillBullQueue } from '../support/bullmq.ts';
import { hivetop } from '../support/cli.ts';
import { links, startProxy } from '../support/proxy.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import type { Result } from './measure.ts';
import { fillSidekiq } from './shared/jobs.ts';

async function timeOnLink(server, link: string, ...words: string[]): Promise<number> {
  const proxy = await startProxy(server.port, links[link]);
  const began = performance.now();
  const { code, stderr } = await hivetop(['queue', ...words, server.url.replace(/\d+$/, proxy.port), '-q', 'mail']);
  if (code !== 0) throw new Error(`queue ${words[0]} exited with ${code}: ${stderr}`);
  return performance.now() - began;
}

export async function run(): Promise<Result[]> {
  const [sidekiq, bull, beanstalkd] = await Promise.all([startRedis(), startRedis(), startBeanstalkd()]);
  await fillSidekiq(redisClient(sidekiq), 5000, 'dead');
  await fillBullQueue(redisClient(bull), 'mail', { failed: 5000 });
  const producer = await connectBeanstalkd(beanstalkd.port);
  for (let round = 0; round < 10; round++) await Promise.all(Array.from({ length: 500 }, () => producer.bury('mail')));
  const thin = await timeOnLink(sidekiq, '1 Mbit/s', 'failed');
  const results: Result[] = [{ work: 'Sidekiq: queue failed of 5,000 dead jobs at 1 Mbit/s', unit: 'ms', ours: thin }];
  for (const [name, server] of Object.entries({ Sidekiq: sidekiq, BullMQ: bull, Beanstalkd: beanstalkd })) {
    const listing = await timeOnLink(server, '150 ms', 'failed', '--json');
    const ours = await timeOnLink(server, '150 ms', 'retry', '--all', '-y');
    results.push({ work: `${name}: list 5,000 failed jobs at 150 ms`, unit: 'ms', ours: listing });
    results.push({ work: `${name}: retry them`, unit: 'ms', ours, target: listing + 3000 });
  }
  return results;
}
