import { setTimeout as sleep } from 'node:timers/promises';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { createBullQueue, fillBullQueue } from '../support/bullmq.ts';
import { hivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import type { Result } from './measure.ts';

const payload = () =>
  JSON.stringify({ uuid: 'u', displayName: 'Export', job: 'Handler@call', createdAt: Math.floor(Date.now() / 1000) });

/** Each starts a server with `count` queues that hold a few jobs, and gives a way to add one more to a queue. */
const systems = {
  async BullMQ(count) {
    const server = await startRedis();
    const client = redisClient(server);
    for (let at = 0; at < count; at++) await fillBullQueue(client, `q${at}`, { waiting: 5, failed: 2 });
    const add = (at) =>
      client
        .multi()
        .lpush(`bull:q${at}:wait`, 3)
        .xadd(`bull:q${at}:events`, '*', 'event', 'waiting', 'jobId', 3)
        .exec();
    return { server, client, add };
  },
  async Laravel(count) {
    const server = await startRedis();
    const client = redisClient(server);
    const add = (at) => client.multi().rpush(`queues:q${at}`, payload()).rpush(`queues:q${at}:notify`, 1).exec();
    for (let at = 0; at < count; at++) await add(at);
    return { server, client, add };
  },
  async Beanstalkd(count) {
    const server = await startBeanstalkd();
    const client = await connectBeanstalkd(server.port);
    const add = (at) => client.put(`q${at}`, payload());
    for (let at = 0; at < count; at++) await add(at);
    return { server, client, add };
  },
};

async function watch(url, queues, intervalMs) {
  const session = await Session.open({ ...defaultSettings, intervalMs, sources: [url] });
  await eventually(() => session.fleet.snapshot.queues.length === queues, 60_000);
  return session;
}

async function through(server, link) {
  return server.url.replace(String(server.port), (await startProxy(server.port, links[link])).port);
}

async function idleCommands(name, queues, empty, intervalMs, target): Promise<Result> {
  const { server, client } = await systems[name](queues);
  const session = await watch(server.url, queues, intervalMs);
  for (let at = 0; at < empty; at++) await client.del(`queues:q${at}`, `queues:q${at}:notify`);
  const total = async () => Number(/total_commands_processed:(\d+)/.exec(await client.info('stats'))[1]);
  await sleep(15_000);
  const before = await total();
  await sleep(30_000);
  const ours = ((await total()) - before - 1) / 30;
  session.close();
  const work = `${name}, idle, ${queues} queues${empty ? `, ${empty} empty` : ''}${intervalMs ? ', --interval 5' : ''}`;
  return { work, unit: 'commands/s', ours, target };
}

/** Ten of the queues get a job every second. */
async function thinLink(name): Promise<Result[]> {
  const { server, add } = await systems[name](500);
  const session = await watch(await through(server, '1 Mbit/s'), 500);
  let stale = 0;
  for (let second = 0; second < 30; second++) {
    for (let at = 0; at < 10; at++) await add(at * 50);
    await sleep(1000);
    if (session.fleet.snapshot.sources[0].state !== 'connected') stale++;
  }
  session.close();
  return [{ work: `${name}, 500 queues at 1 Mbit/s: stale, of 30 s`, unit: 's', ours: stale, target: 0 }];
}

async function timeTop(work, server, link): Promise<Result> {
  const [url, began] = [await through(server, link), performance.now()];
  const { code, stderr } = await hivetop(['top', '--json', url]);
  if (code !== 0) throw new Error(`top exited with ${code}: ${stderr}`);
  return { work: `${work}: top --json at ${link}`, unit: 'ms', ours: performance.now() - began };
}

async function farAway(): Promise<Result[]> {
  const results = [];
  for (const name of Object.keys(systems)) {
    const { server } = await systems[name](10);
    if (name === 'BullMQ') {
      const mail = await createBullQueue(server);
      await mail.startWorker();
      mail.feed(20);
      await eventually(() => mail.runs().length > 110);
    }
    for (const link of Object.keys(links)) results.push(await timeTop(`${name}, 10 queues`, server, link));
  }
  return results;
}

export async function run(): Promise<Result[]> {
  const waiting = await Promise.all([
    idleCommands('BullMQ', 5, 0, undefined, 15),
    idleCommands('BullMQ', 5, 0, 5000, 12),
    idleCommands('Laravel', 50, 45, undefined, 30),
    idleCommands('Laravel', 50, 45, 5000, 30),
    ...Object.keys(systems).map(thinLink),
  ]);
  return [...waiting.flat(), ...(await farAway())];
}
