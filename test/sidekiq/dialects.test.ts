import { hostname } from 'node:os';
import { expect, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { failedJob, jobPayload, writeHeartbeat } from '../support/sidekiq.ts';
import { database, watch } from './fixtures.ts';

const nowSec = () => Date.now() / 1000;
const ageSec = (time) => (Date.now() - new Date(time)) / 1000;
const noRuby = { rss: undefined, rtt_us: undefined };

async function expectNoSignals({ url, client }, reason) {
  for (const action of [
    ['restart', '--allow-downtime'],
    ['worker', 'quiet', '--allow-downtime'],
    ['worker', 'dump'],
  ]) {
    const { code, stderr } = await hivetop([...action, url, '--pid', '7', '--yes']);
    expect([code, stderr]).toEqual([2, expect.stringMatching(reason)]);
  }
  expect(await client.keys('*-signals')).toEqual([]);
}

test('Lumpik: its own fields and dates, and no pretence of a restart', async () => {
  const redis = await database();
  const since2001 = nowSec() - 978_307_200;
  const info = { tag: '', labels: [''], started_at: since2001 - 600, queues: ['swift'] };
  await writeHeartbeat(redis.client, 7, {
    identity: 'app-17ABCDEF',
    info,
    hash: { ...noRuby, quiet: undefined, quit: 'true', busy: 1 },
  });
  const job = jobPayload('EchoWorker', [], { queue: 'swift', enqueued_at: nowSec() - 100 });
  await redis.client.hset(
    'app-17ABCDEF:workers',
    't1',
    JSON.stringify({ queue: 'swift', payload: job, run_at: since2001 - 200 }),
  );
  await redis.client.lpush('queue:swift', JSON.stringify(job));
  await redis.client.zadd(
    'retry',
    nowSec() + 60,
    failedJob('EchoWorker', 'oops', { queue: 'swift', error_class: undefined }),
  );

  const { fleet } = await watch(redis.url);
  // The sets are read beside the polls.
  await eventually(() => fleet().queues[0].failed !== null);
  const { workers, queues, origins } = fleet();
  expect(origins[0].observation.system.name).toBe('Lumpik');
  expect(workers).toMatchObject([
    {
      service: 'lumpik',
      state: 'draining',
      metrics: { memoryBytes: null, loadPercent: 10 },
      jobs: [{ name: 'EchoWorker' }],
    },
  ]);
  expect(ageSec(workers[0].startedAt)).toBeCloseTo(600, -1.5);
  expect(ageSec(workers[0].jobs[0].startedAt)).toBeCloseTo(200, -1.5);
  expect(queues).toMatchObject([{ name: 'swift', waiting: 1, active: 1, failed: 1 }]);
  expect(queues[0].oldestWaitSec).toBeCloseTo(100, -1.5);
  await expectNoSignals(redis, /Lumpik ignores remote signals/);
});

test.each([
  ['sidekiq.cr', { hash: noRuby }, /clone such as sidekiq\.cr/],
  ['Exq', { prefix: 'exq:', info: { pid: '7' }, hash: noRuby }, /Exq/],
  ['go-workers2', { ttl: 0, info: { pid: undefined, Pid: 7 }, hash: { rss: 0, rtt_us: 0 } }, /go-workers2/],
  ['sidekiq-rs', { ttl: 30, info: { tag: null } }, /sidekiq-rs/],
  ['an embedded Sidekiq', { info: { version: '7.3.10', embedded: true } }, /embedded/],
])('%s is shown, and gets no signal', async (_, heartbeat, reason) => {
  const redis = await database();
  // Without counters there is no rate for a restart to wait for.
  await redis.client.hset(`${heartbeat.prefix ?? ''}stat:processed`, 'not', 'a number');
  await writeHeartbeat(redis.client, 7, heartbeat);
  expect((await topJson(redis.url)).workers).toMatchObject([{ pid: 7, state: 'running' }]);
  await expectNoSignals(redis, reason);
});

test.each([
  [
    '7.3.10',
    (day, hour, minute) => `j|${day}|${hour}:${Number(minute)}`,
    (day, hour, minute) => `A::Mail-${day.slice(6)}-${hour}:${Number(minute)}`,
  ],
  [
    '8.1.7',
    (day, hour, minute) => `j|${day.slice(2)}|${hour}:${minute}`,
    (day, hour, minute) => `h|A::Mail-${Number(day.slice(6))}-${Number(hour)}:${Number(minute)}`,
  ],
])('Sidekiq %s gives rates at once, by class too, from its minutes', async (version, keyOf, histogramOf) => {
  const { url, client } = await database();
  const capsules = { default: { concurrency: 4, weights: { mail: 0 } } };
  await writeHeartbeat(client, 7, {
    info: { version, capsules, queues: undefined, concurrency: undefined },
    hash: { concurrency: 4, busy: 1 },
  });
  const beat = 1000 * (await client.hget('app-1:7:0123456789ab', 'beat'));
  for (let flush = 0; flush < 20; flush++) {
    const [, day, hour, minute] = /^(.*)T(\d+):(\d+)/.exec(
      new Date(beat - flush * 10_000).toISOString().replaceAll('-', ''),
    );
    for (const [field, count] of Object.entries({
      'A::Mail|p': 200,
      'A::Mail|f': 50,
      'A::Mail|ms': 1500,
      'Ping|p': 10,
    })) {
      await client.hincrby(keyOf(day, Number(hour), minute), field, count);
    }
    await client.call(
      'bitfield',
      histogramOf(day, hour, minute),
      'INCRBY',
      'u16',
      '#0',
      120,
      'INCRBY',
      'u16',
      '#4',
      30,
    );
  }
  const { services, jobClasses, queues, sources } = await topJson(url);
  expect(services).toMatchObject([{ jobsPerSec: 21, errorsPerSec: 5, loadPercent: 25 }]);
  expect(jobClasses).toContainEqual(
    expect.objectContaining({ name: 'A::Mail', jobsPerSec: 20, errorsPerSec: 5, meanMs: 10 }),
  );
  const { duration } = (await watch(url)).fleet().jobClasses.find(({ name }) => name === 'A::Mail');
  expect(duration).toEqual({ p50Ms: 12.5, p95Ms: 91.25 });
  expect(queues).toMatchObject([{ name: 'mail', consumers: 1, active: null }]);
  expect(sources[0].notices.join()).toMatch(/averages over the last/);
});

test('counters are a total, and no service has them, when there are two services', async () => {
  const { url, client } = await database();
  const beat = (ago) =>
    Promise.all(
      ['shop', 'mail'].map((tag, at) =>
        writeHeartbeat(client, at + 1, { ttl: 60 - ago, clockSec: -ago, info: { tag } }),
      ),
    );
  await beat(5);
  const { fleet } = await watch(url);
  await client.incrby('stat:processed', 100);
  await beat(0);
  expect(await eventually(() => fleet().totals.metrics.jobsPerSec)).toBeGreaterThan(0);
  expect(fleet().services.map(({ metrics }) => metrics.jobsPerSec)).toEqual([null, null]);
});

test.each([
  ['true', 0, 'atLeast'],
  ['false', 0.5, undefined],
])(
  'five more in stat:failed, from a Sidekiq 8 whose quiet is %s, are %d errors a second',
  async (quiet, errors, bound) => {
    const { url, client } = await database();
    const info = { version: '8.1.7', started_at: nowSec() - 600 };
    await writeHeartbeat(client, 1, { ttl: 50, clockSec: -10, info, hash: { busy: 5 } });
    const { fleet } = await watch(url);
    const beat = client.multi().incrby('stat:processed', 50).incrby('stat:failed', 5);
    await Promise.all([writeHeartbeat(beat, 1, { info, hash: { quiet } }), beat.exec()]);
    await eventually(() => fleet().totals.metrics.jobsPerSec);
    const { metrics, bounds } = fleet().totals;
    expect([metrics.errorsPerSec / metrics.jobsPerSec, bounds.errorsPerSec]).toEqual([
      expect.closeTo(errors / 5),
      bound,
    ]);
  },
);

test('ghosts are left out: no hash, a hash that never expires, a signed-off process', async () => {
  const { url, client } = await database();
  await writeHeartbeat(client, 1);
  await client.sadd('processes', 'app-1:2:gone');
  await writeHeartbeat(client, 3, { ttl: 0, clockSec: -300 });
  await writeHeartbeat(client, 4, { ttl: 20, clockSec: -40 });
  await client.srem('processes', await writeHeartbeat(client, 5));
  expect((await topJson(url)).workers).toMatchObject([{ pid: 1 }]);
});

test.each([3600, -3600])('a worker whose clock is %i s off has the right ages', async (clockSec) => {
  const { url, client } = await database();
  const identity = await writeHeartbeat(client, 7, { clockSec, hash: { busy: 1 } });
  const stamp = nowSec() + clockSec - 100;
  await client.hset(
    `${identity}:workers`,
    't',
    JSON.stringify({ queue: 'default', payload: failedJob('A', ''), run_at: stamp }),
  );
  await client.zadd('retry', stamp + 200, failedJob('A', 'oops', { failed_at: stamp }));
  const { fleet, logs } = await watch(url, { history: 5 });
  const [worker] = fleet().workers;
  expect(worker.state).toBe('running');
  expect(ageSec(worker.startedAt)).toBeCloseTo(600, -1.5);
  expect(ageSec(worker.jobs[0].startedAt)).toBeCloseTo(100, -1.5);
  expect(ageSec(logs[0].time)).toBeCloseTo(100, -1.5);
});

test('a job from a clock that is an hour behind has waited no longer than its queue has had jobs', async () => {
  const { url, client } = await database();
  await client.sadd('queues', 'default');
  const { fleet } = await watch(url);
  await client.lpush('queue:default', failedJob('A', '', { enqueued_at: nowSec() - 3600 }));
  await eventually(() => fleet().queues[0].waiting === 1);
  expect(fleet().queues[0].oldestWaitSec).toBeLessThan(60);
});

test('the same pid in another container gets no CPU from this machine', async () => {
  const { url, client, server } = await database();
  await writeHeartbeat(client, server.process.pid, { info: { hostname: hostname(), started_at: nowSec() } });
  expect((await topJson(url)).workers).toMatchObject([{ cpuPercent: null, memoryBytes: 2048 * 1024 }]);
});

test('namespaces are found or named, and look-alikes are not taken for one', async () => {
  const { url, client } = await database();
  await writeHeartbeat(client, 1, { prefix: 'eu:shop:', info: { tag: '' } });
  await client.sadd('us:queues', 'mail');
  await client.lpush('us:queue:mail', JSON.stringify(jobPayload('Mail')));
  await client.sadd('resque:queues', 'other');
  await client.lpush('resque:queue:other', '{"class":"Job","args":[]}');
  await client.set('user:1:processes', 'none');
  const all = await topJson(url);
  expect(all.services).toMatchObject([{ name: 'eu:shop' }]);
  expect(all.queues.map(({ name }) => name).sort()).toEqual(['default', 'mail']);
  for (const prefix of ['us', 'us:'])
    expect((await topJson(`${url}?prefix=${prefix}`)).queues).toMatchObject([{ name: 'mail', waiting: 1 }]);
});

test('namespaces that share a tag and a queue name stay apart', async () => {
  const { url, client } = await database();
  for (const [at, prefix] of ['', 'staging:'].entries()) {
    await writeHeartbeat(client, at + 1, { prefix });
    await client.zadd(`${prefix}dead`, nowSec(), failedJob('A', 'x'));
  }
  const { services, queues } = await topJson(url);
  expect([...services, ...queues].map(({ name }) => name)).toEqual([
    'shop',
    'staging:shop',
    'default',
    'staging:default',
  ]);
  expect((await hivetop(['queue', 'retry', url, '--queue', 'staging:default', '--all', '--yes'])).code).toBe(0);
  expect([await client.llen('staging:queue:default'), await client.zcard('dead')]).toEqual([1, 1]);
});
