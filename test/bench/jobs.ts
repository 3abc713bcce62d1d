import { fileURLToPath } from 'node:url';
import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { fillBullQueue } from '../support/bullmq.ts';
import { hivetop, hivetopBin } from '../support/cli.ts';
import { links, startProxy } from '../support/proxy.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { type Result, timeCommands } from './measure.ts';

const beside = (name: string): string => fileURLToPath(new URL(name, import.meta.url));
const queue = (...args: string[]): string[] => [process.execPath, hivetopBin, 'queue', ...args];

/** One job in five is junk. */
async function fillSidekiq(client, count: number, set?: 'dead'): Promise<void> {
  const fill = `for n = tonumber(ARGV[1]), tonumber(ARGV[2]) do
    local failure = ARGV[3] == '' and '' or ',"error_class":"Timeout","error_message":"no answer","retry_count":25'
    local job = '{"retry":true,"queue":"mail","class":"SendMail","args":["' .. (n % 5 == 0 and 'junk-' or 'order-') .. n ..
      '",{"locale":"en"}],"jid":"' .. string.sub(redis.sha1hex(n), 1, 24) ..
      '","created_at":1800000000.123456,"enqueued_at":1800000000.123456' .. failure .. '}'
    if ARGV[3] == '' then redis.call('LPUSH', 'queue:mail', job) else redis.call('ZADD', ARGV[3], 1800000000 + n, job) end
  end`;
  await client.multi().flushall().sadd('queues', 'mail').exec();
  for (let at = 0; at < count; at += 5000) await client.eval(fill, 0, at + 1, Math.min(count, at + 5000), set ?? '');
}

/** The time of the slowest command that the server runs meanwhile, in ms. */
async function slowestOf(client, work: () => unknown): Promise<number> {
  await client.config('SET', 'slowlog-log-slower-than', 500, 'slowlog-max-len', 100_000);
  await client.slowlog('RESET');
  await work();
  return Math.max(0.5, ...(await client.slowlog('GET', 100_000)).map(([, , micros]) => micros / 1000));
}

async function finding(): Promise<Result[]> {
  const server = await startRedis();
  const client = redisClient(server);
  const env = { REDIS_URL: server.url };
  await fillSidekiq(client, 500_000);
  const find = (text: string): string[] => queue('find', server.url, '--args', text);
  let ours = 0;
  const slowest = await slowestOf(client, () => {
    [ours] = timeCommands([find('order-412776')], { runs: 3 });
  });
  const [api] = timeCommands([['ruby', beside('jobs-peer.rb'), 'find', 'order-412776']], { runs: 1, env });
  await client.flushall();
  await fillBullQueue(client, 'mail', { waiting: 500_000 });
  const script = [process.execPath, beside('jobs-peer.mjs'), String(server.port), '412776'];
  const [bull, getJobs] = timeCommands([find('412776'), script], { runs: 1 });
  await server.kill();
  const work = 'find one of 500,000 waiting jobs by argument';
  return [
    { work: `Sidekiq: ${work}`, unit: 'ms', ours, peer: { name: "Sidekiq's API", value: api }, target: 1000 },
    { work: 'the slowest Redis command meanwhile', unit: 'ms', ours: slowest, target: 10 },
    { work: `BullMQ: ${work}`, unit: 'ms', ours: bull, peer: { name: 'getJobs', value: getJobs }, target: getJobs / 3 },
  ];
}

async function deleting(): Promise<Result[]> {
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
    await time(['ruby', beside('jobs-peer.rb'), 'delete', 'junk'], 50_000),
  ];
  const large = await time(ours, 500_000);
  await server.kill();
  const peer = { name: "Sidekiq's API", value: api.ms };
  return [
    { work: 'Sidekiq: delete 10,000 jobs among 40,000 waiting', unit: 'ms', ours: small.ms, peer, target: api.ms / 5 },
    { work: 'ten times as many', unit: 'ms', ours: large.ms, target: 12 * small.ms },
    {
      work: 'the slowest Redis command meanwhile',
      unit: 'ms',
      ours: Math.max(small.slowest, large.slowest),
      target: 10,
    },
  ];
}

async function timeOnLink(server, link: string, ...words: string[]): Promise<number> {
  const proxy = await startProxy(server.port, links[link]);
  const began = performance.now();
  const { code, stderr } = await hivetop(['queue', ...words, server.url.replace(/\d+$/, proxy.port), '-q', 'mail']);
  if (code !== 0) throw new Error(`queue ${words[0]} exited with ${code}: ${stderr}`);
  return performance.now() - began;
}

async function fromAfar(): Promise<Result[]> {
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

export async function run(): Promise<Result[]> {
  return [...(await finding()), ...(await deleting()), ...(await fromAfar())];
}
