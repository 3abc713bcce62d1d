import { describe, expect, test } from 'vitest';
import { serveEngine } from '../containers/stand-ins.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { capped, mib } from './capped.ts';

describe.for([
  [
    'Celery',
    50,
    (redis, at) => redis.sadd(`app${at}:_kombu.binding.celery`, 'celery\x06\x16\x06\x16celery'),
    'Celery: only the first 50 key prefixes are shown',
  ],
  [
    'Horizon',
    200,
    (redis, at) =>
      redis
        .pipeline()
        .zadd(`app${at}_horizon:failed_jobs`, -Date.now() / 1000, 'a')
        .hset(`app${at}_horizon:a`, { queue: 'default', status: 'failed' })
        .exec(),
    'Horizon: only the first 200 applications are shown',
  ],
])('%s', ([, limit, add, notice]) => {
  test.concurrent.for([0, 1])(`with %i more than ${limit} applications says so as often`, async (more, { expect }) => {
    const server = await startRedis();
    const redis = redisClient(server);
    await Promise.all(Array.from({ length: limit + more }, (_, at) => add(redis, at)));
    const { code, stdout, stderr } = await capped(['top', '--json', '--window', '0', server.url]);
    const { queues, totals } = JSON.parse(stdout);
    expect([code, queues.length, stderr.split(notice).length - 1]).toEqual([0, limit, more]);
    expect(totals.bounds.queued).toBe(more ? 'atLeast' : undefined);
  });
});

describe("a frame of Docker's logs", () => {
  function frameOf(text, bytes = 0) {
    const body = Buffer.from(`${`${new Date().toJSON()} ${text}`.padEnd(bytes - 1, 'x')}\n`);
    const header = Buffer.from([1, 0, 0, 0, 0, 0, 0, 0]);
    header.writeUInt32BE(body.length, 4);
    return Buffer.concat([header, body]);
  }

  async function logsOf(...frames) {
    const State = { Status: 'running', StartedAt: new Date(Date.now() - 100_000).toJSON() };
    const Labels = { 'com.docker.compose.project': 'shop', 'com.docker.compose.service': 'mail' };
    const container = {
      Id: 'a',
      Name: '/mail',
      Config: { Labels },
      HostConfig: { RestartPolicy: { Name: 'always' } },
      State,
    };
    const engine = await serveEngine([container], undefined, (reply) => reply.end(Buffer.concat(frames)));
    return capped(['logs', `docker://${engine.socketPath}`]);
  }

  test('of 16 MiB is cut, and the next one shown', async () => {
    const { code, stdout } = await logsOf(frameOf('long', 16 * mib), frameOf('after'));
    expect([code, stdout.slice(-80)]).toEqual([0, expect.stringMatching(/more characters cut\]\n.* after\n$/)]);
  });

  test('of a byte more is refused by name', async () => {
    const { code, stderr } = await logsOf(frameOf('long', 16 * mib + 1));
    expect([code, stderr]).toEqual([3, expect.stringContaining('over 16 MiB of output in one frame')]);
  });
});
