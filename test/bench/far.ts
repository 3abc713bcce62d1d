import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { busUrl, startBeekeeper } from '../support/beekeeper.ts';
import { fillBullQueue } from '../support/bullmq.ts';
import { hivetop, startHivetop, topJson } from '../support/cli.ts';
import { startHemera, startNats } from '../support/hemera.ts';
import { isolateHome } from '../support/home.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { eventually, stopAll } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { fillFailures, keepBeating } from '../support/sidekiq.ts';
import { startSupervisord } from '../support/supervisord.ts';
import type { Result } from './measure.ts';

// Every source and command over each slow link, on a small fleet. Large data on Redis is in redis-far.ts.

const watching = ['top --json', 'check'];
const logs = 'logs -n 100';
const onQueue = (name: string): string[] => [
  'queue list',
  'queue failed',
  'queue find -m 7',
  `queue retry --all --queue ${name} --dry-run`,
];
const restart = (service: string): string => `restart --service ${service} --dry-run --assume-drains --allow-downtime`;
const onRedis = (server) => async (via) => `redis://127.0.0.1:${await via(server.port)}`;

/** Each starts a system. `url` is given the function that puts a slow link before a port. */
const systems = {
  async Sidekiq() {
    const server = await startRedis();
    await fillFailures(redisClient(server), 'dead', 100, 0);
    await keepBeating(redisClient(server), [{}, {}]);
    return { url: onRedis(server), commands: [...watching, logs, ...onQueue('default'), restart('shop')] };
  },
  async BullMQ() {
    const server = await startRedis();
    await fillBullQueue(redisClient(server), 'mail', { failed: 100 });
    return { url: onRedis(server), commands: [...watching, logs, ...onQueue('mail')] };
  },
  async Laravel() {
    const server = await startRedis();
    await createLaravelApp({ redisPort: server.port }).push({ count: 100 });
    return { url: onRedis(server), commands: [...watching, 'queue list', 'queue waiting', 'queue find -m 7'] };
  },
  async Beanstalkd() {
    const server = await startBeanstalkd();
    const client = await connectBeanstalkd(server.port);
    for (let at = 0; at < 100; at++) await client.bury('mail');
    return {
      url: async (via) => `beanstalk://127.0.0.1:${await via(server.port)}`,
      commands: [...watching, ...onQueue('mail')],
    };
  },
  async Supervisord() {
    const server = await startSupervisord({
      work: { command: "sh -c 'seq 100; exec sleep 600'", numprocs: 2, autorestart: true },
    });
    const url = async (via) => `supervisor://127.0.0.1:${await via(server.port)}?host=far`;
    return { url, commands: [...watching, logs, restart('work')] };
  },
  async 'A pool'() {
    const server = await startRedis();
    const pool = startHivetop([
      'run',
      '--name',
      'work',
      '--count',
      '2',
      '--drains',
      '--to',
      server.url,
      '--',
      'sh',
      '-c',
      'seq 100; exec sleep 600',
    ]);
    await eventually(async () => (await topJson(server.url)).workers.length === 2).catch(() => {
      throw new Error(`the pool did not show: ${pool.stderr}`);
    });
    return {
      url: onRedis(server),
      commands: [...watching, logs, restart('work'), 'scale --service work --count 3 --dry-run'],
    };
  },
  async Beekeeper() {
    const app = await startBeekeeper({ main: { 'Shop::Mail::Worker': 2, 'Beekeeper::Service::LogTail::Worker': 1 } });
    await app.settle();
    return {
      url: async (via) => busUrl(await via(app.brokers[0].port)),
      commands: [...watching, logs, restart('Shop::Mail')],
    };
  },
  async Hemera() {
    const nats = await startNats();
    await startHemera(nats);
    return {
      url: async (via) => `nats://127.0.0.1:${await via(nats.port)}?monitor=${await via(nats.monitorPort)}`,
      commands: watching,
    };
  },
};

async function timeOver(name: string, link: string, system): Promise<Result[]> {
  const url = await system.url(async (port: number) => (await startProxy(port, links[link])).port);
  const results: Result[] = [];
  for (const command of system.commands) {
    const began = performance.now();
    const { code, stdout, stderr } = await hivetop([...command.split(' '), url]);
    const hasFindings = command === 'check' && code === 1;
    if (code !== 0 && !hasFindings)
      throw new Error(`${name}, ${link}: ${command} exited with ${code}: ${stdout}${stderr}`);
    results.push({
      work: `${name}, ${link}: ${command.split(' -')[0]}`,
      unit: 's',
      ours: (performance.now() - began) / 1000,
    });
  }
  return results;
}

export async function run(): Promise<Result[]> {
  const results: Result[] = [];
  for (const [name, start] of Object.entries(systems)) {
    isolateHome();
    const system = await start();
    // The commands mostly wait, so the links are timed side by side.
    results.push(...(await Promise.all(Object.keys(links).map((link) => timeOver(name, link, system)))).flat());
    await stopAll();
  }
  return results;
}
