import { test } from 'vitest';
import { startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { startRun } from './support.ts';

const stream = '{hivetop}:v1:logs';
const megabyte = 2 ** 20;

/** Prints `text` 20 times a tenth of a second, and "done" after each such job. */
function startChatty(name, to, text, flags = []) {
  const code = `$SIG{TERM} = sub { exit }; while (1) { print ${text}, "\\n" for 1 .. 20; print "done\\n"; select undef, undef, undef, 0.1 }`;
  const args = ['--name', name, '--to', to, '--ok', '^done', ...flags, '--', 'perl', '-e', code];
  return startRun(args, { stdio: ['ignore', 'ignore', 'pipe'] });
}

/** 1.8 MB a second, in characters of three bytes. */
const wide = '"\\xe6\\x97\\xa5" x 3000';
const bytesOf = async (redis) => (await redis.memory('USAGE', stream, 'SAMPLES', 0)) ?? 0;
const enqueue = (redis, count) =>
  Promise.all(Array.from({ length: count }, () => redis.rpush('jobs', 'j'.repeat(8000))));

async function startSmallRedis(...args) {
  const server = await startRedis(['--maxmemory', '25mb', '--maxmemory-policy', 'noeviction', ...args]);
  const redis = redisClient(server);
  for (let round = 0; round < 16; round++) await enqueue(redis, 100);
  return { server, redis };
}

/** The most that the stream takes until the pools have sent this many bytes. */
async function peakWhileSending(redis, bytes) {
  const received = async () => Number(/total_net_input_bytes:(\d+)/.exec(await redis.info('stats'))[1]);
  const goal = (await received()) + bytes;
  let peak = 0;
  await eventually(async () => {
    peak = Math.max(peak, await bytesOf(redis));
    return (await received()) > goal;
  }, 60_000);
  return peak;
}

test.concurrent("the logs of several pools give way as the application's data grows", async ({ expect }) => {
  const { server, redis } = await startSmallRedis();
  const pools = [startChatty('wide', server.url, wide), startChatty('narrow', server.url, '"x" x 20')];
  expect(await peakWhileSending(redis, 15 * megabyte)).toBeLessThan(megabyte);
  expect(await bytesOf(redis)).toBeGreaterThan(0);

  const free = async () => 25 * megabyte - Number(/used_memory:(\d+)/.exec(await redis.info('memory'))[1]);
  while ((await free()) + (await bytesOf(redis)) > 1.1 * megabyte) await enqueue(redis, 5);
  await eventually(async () => (await bytesOf(redis)) === 0);
  await enqueue(redis, 20);
  await eventually(async () => /\d log entries were dropped to leave/.test(JSON.stringify(await topJson(server.url))));
  expect(pools[0].stderr).toContain('log entries are left out of redis://');

  await redis.del('jobs');
  await eventually(async () => (await bytesOf(redis)) > 0, 45_000);
  for (const pool of pools) pool.signal('SIGTERM');
  await Promise.all(pools.map((pool) => pool.exited));
  expect(await bytesOf(redis)).toBeLessThan(1.5 * megabyte);
  expect(await redis.ttl(stream)).toBeLessThanOrEqual(600);
});

test.concurrent('a pool that may not ask how much memory is free takes one megabyte', async ({ expect }) => {
  const rules = 'on >word ~{hivetop}:* +set +del +exists +pexpire +sadd +srem +srandmember +xadd +lpop';
  const { server, redis } = await startSmallRedis();
  await redis.acl('SETUSER', 'pool', ...rules.split(' '));
  const pool = startChatty('blind', `redis://pool:word@127.0.0.1:${server.port}`, wide);
  const peak = await peakWhileSending(redis, 10 * megabyte);
  expect(peak).toBeGreaterThan(0.5 * megabyte);
  expect(peak).toBeLessThan(1.3 * megabyte);
  await pool.end();
});

test.concurrent('--max-log-mb bounds the logs in bytes', async ({ expect }) => {
  const server = await startRedis();
  const pool = startChatty('bounded', server.url, wide, ['--max-log-mb', '3']);
  const peak = await peakWhileSending(redisClient(server), 10 * megabyte);
  expect(peak).toBeGreaterThan(2 * megabyte);
  expect(peak).toBeLessThan(3.6 * megabyte);
  await pool.end();
});

test.concurrent('over 1 Mbit/s, logs of 200 kB/s stay recent and say what they skip', async ({ expect }) => {
  const server = await startRedis();
  const pool = startChatty('chatty', server.url, '"x" x 1000');
  const redis = redisClient(server);
  await eventually(async () => (await bytesOf(redis)) > megabyte);
  const proxy = await startProxy(server.port, links['1 Mbit/s']);
  const logs = startHivetop(['logs', `redis://127.0.0.1:${proxy.port}`, '--follow', '--json', '-n', '5000']);
  await eventually(() => logs.stderr.match(/missed \d+ entries of chatty .*link is slow/g)?.length >= 2, 60_000);
  const newest = JSON.parse(logs.stdout.split('\n').at(-2));
  expect(Date.now() - Date.parse(newest.time)).toBeLessThan(8000);
  expect(logs.stderr).toContain('skipped the older entries');
  expect(logs.stderr).not.toMatch(/no answer|lost|stale/);
  await Promise.all([logs.kill(), pool.end()]);
});

test.concurrent('a pool that logs 200 kB/s over 1 Mbit/s keeps its status fresh', async ({ expect }) => {
  const server = await startRedis();
  const redis = redisClient(server);
  const proxy = await startProxy(server.port, links['1 Mbit/s']);
  const pool = startChatty('far', `redis://127.0.0.1:${proxy.port}`, '"x" x 1000');
  const [id] = await eventually(async () => (await bytesOf(redis)) && redis.smembers('{hivetop}:v1:pools'));
  let oldestMs = 0;
  await eventually(async () => {
    oldestMs = Math.max(oldestMs, Date.now() - JSON.parse(await redis.get(`{hivetop}:v1:pool:${id}`)).time);
    return (await bytesOf(redis)) > 2 * megabyte;
  }, 60_000);
  expect(oldestMs).toBeLessThan(5000);
  await pool.end();
});
