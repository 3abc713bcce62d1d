import { copyFileSync, existsSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createBullQueue } from '../support/bullmq.ts';
import { hivetop, jsonLines } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { jobsJson, readOnlyUrl } from '../support/queue-views.ts';
import { changeCount, redisClient, startCluster } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { failedJob } from '../support/sidekiq.ts';
import { startSystem, tags } from './systems.ts';

const waiting = ['-q', 'mail', '--all', '--state', 'waiting'];
const sorted = (numbers) => numbers.map(Number).sort((a, b) => a - b);

describe.concurrent.each(['Sidekiq', 'BullMQ 6', 'Laravel'])('%s', (name) => {
  test('a delete and a restore that are killed before the reply neither lose nor double a job', async () => {
    const system = await startSystem(name);
    await system.add('waiting', tags(0, 300));
    const list = { Sidekiq: 'queue:mail', Laravel: 'shop_queues:mail' }[name] ?? 'bull:mail:wait';
    const proxy = await startProxy(system.server.port, { roundTripMs: 200 });
    const far = { ...system.server, url: `redis://127.0.0.1:${proxy.port}` };
    async function killAfterWrite(verb, ...args) {
      const before = await system.client.llen(list);
      const run = system.begin(verb, args, far);
      await eventually(async () => Math.abs((await system.client.llen(list)) - before) > 1, 60_000);
      await run.kill();
      return jsonLines(run.stdout)[0];
    }
    const { backup } = await killAfterWrite('delete', ...waiting);
    await killAfterWrite('restore', '--file', backup);
    // Jobs that have run since must not come back either.
    await system.work();
    await eventually(async () => (await system.client.llen(list)) === 0);
    const copy = join(tempDir(), 'copy.jsonl');
    copyFileSync(backup, copy);
    await Promise.all([backup, copy].map((file) => system.act('restore', '--file', file)));
    await eventually(async () => system.ran().length >= 300 && (await system.client.llen(list)) === 0);
    expect(sorted(system.ran())).toEqual(tags(0, 300));
  });

  test('every write to a replica is refused at the preview, though the replica would take it', async () => {
    const system = await startSystem(name);
    await system.add('delayed', tags(0, 2));
    const { backup } = (await system.act('delete', '-q', 'mail', '--state', 'delayed', '--limit', 1)).last;
    await system.client.config('SET', 'repl-diskless-sync-delay', 0);
    const replica = await startRedis(['--replicaof', '127.0.0.1', system.server.port, '--replica-read-only', 'no']);
    const client = redisClient(replica);
    await eventually(async () => (await client.info('replication')).includes('master_link_status:up'));
    const changes = await changeCount(client);
    const writes = [
      ['promote', '-q', 'mail', '--all'],
      ['delete', '-q', 'mail', '--all', '--state', 'delayed'],
      ['restore', '--file', backup, '--allow-downtime'],
      ...(name.startsWith('BullMQ') ? [['pause', '-q', 'mail']] : []),
    ];
    for (const [verb, ...args] of writes) {
      expect(await hivetop(['queue', verb, replica.url, ...args, '-y'])).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('replica'),
      });
    }
    expect(await changeCount(client)).toBe(changes);
  });
});

test.concurrent('a retry keeps to its rate, shows progress, and stops between two jobs', async () => {
  const system = await startSystem('Sidekiq');
  await system.add('failed', tags(0, 2000));
  const run = system.begin('retry', ['-q', 'mail', '--all', '--rate', 20]);
  await eventually(() => run.stdout.includes('"progress"'));
  run.signal('SIGINT');
  expect(await run.exited).toBe(130);
  const moved = await system.client.llen('queue:mail');
  expect(moved).toBeLessThanOrEqual(1 + (20 * (Date.now() - Date.parse(jsonLines(run.stdout)[0].time))) / 1000);
  await eventually(() => run.stderr.includes(`stopped (retried ${moved} of 2,000 jobs`));
  expect(await system.client.zcard('dead')).toBe(2000 - moved);
});

test.concurrent('junk is cleared from a server that is out of memory, identical jobs included', async () => {
  const { client, act } = await startSystem('Sidekiq');
  const job = (name, jid) => JSON.stringify({ class: name, queue: 'mail', jid, args: ['x'.repeat(500)] });
  const jobs = Array.from({ length: 6000 }, (_, at) => (at % 3 ? job('Junk', 'same') : job('Real', `j${at}`)));
  await client.lpush('queue:mail', jobs);
  await client.config('SET', 'maxmemory', '1mb');
  expect((await act('delete', '--state', 'waiting', '--name', 'junk')).last.text).toContain('deleted 4,000 of 4,000');
  expect((await client.lrange('queue:mail', 0, -1)).reverse()).toEqual(jobs.filter((text) => text.includes('Real')));
  expect((await client.keys('*')).sort()).toEqual(['queue:mail', 'queues']);
});

test.concurrent.each(['lset', 'lrem'])(
  'a delete by a user who may not run %s leaves the queue as it was',
  async (command) => {
    const { server, client, add } = await startSystem('Sidekiq');
    await add('waiting', tags(0, 5));
    const before = await client.lrange('queue:mail', 0, -1);
    await client.acl('SETUSER', 'limited', 'on', '>pw', '~*', '+@all', `-${command}`);
    const { code, stderr } = await hivetop([
      'queue',
      'delete',
      `redis://limited:pw@127.0.0.1:${server.port}`,
      ...waiting,
      '-y',
    ]);
    await hivetop(['queue', 'restore', server.url, '--file', /--file (.*)/.exec(stderr)[1], '-y']);
    expect([code, await client.lrange('queue:mail', 0, -1)]).toEqual([1, before]);
  },
);

test.concurrent('a restore finds its source in the file, and does not go to another database', async () => {
  const { server, client, add, act } = await startSystem('Sidekiq');
  await add('waiting', tags(0, 2));
  const { backup } = (await act('delete', ...waiting)).last;
  const restore = (...sources) => hivetop(['queue', 'restore', ...sources, '--file', backup, '-y']);
  expect(await restore(`${server.url}?db=2`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('another server or database'),
  });
  expect([(await restore()).code, await client.llen('queue:mail')]).toEqual([0, 2]);
});

test.concurrent('on Beanstalkd, a restore that is killed before the reply is finished by the next', async () => {
  const system = await startSystem('Beanstalkd');
  await Promise.all([system.add('waiting', tags(0, 150)), system.add('failed', tags(150, 150))]);
  const { backup } = (await system.act('delete', ...waiting, '--state', 'failed')).last;
  const proxy = await startProxy(system.server.port, { roundTripMs: 400 });
  const run = system.begin('restore', ['--file', backup], { url: `beanstalk://127.0.0.1:${proxy.port}` });
  await eventually(async () => (await system.client.stats('stats-tube mail'))?.['current-jobs-delayed'] > 0, 60_000);
  await run.kill();
  expect((await system.act('restore', '--file', backup)).code).toBe(0);
  expect([sorted(await system.tagsIn('waiting')), sorted(await system.tagsIn('failed'))]).toEqual([
    tags(0, 150),
    tags(150, 150),
  ]);
});

test.concurrent('a BullMQ job is found by a user who may run no script, and behind large jobs', async () => {
  const { server, client, add } = await startSystem('BullMQ 6');
  await add('waiting', tags(0, 50));
  for (const tag of tags(0, 3))
    await client.hset(`bull:mail:job-${tag}`, 'data', `"${'x'.repeat(2 << 20)} Needle${tag}"`);
  for (const url of [server.url, await readOnlyUrl(server, client)]) {
    for (const [text, id] of [
      ['700049', 'job-700049'],
      ['needle700002', 'job-700002'],
    ])
      expect(await jobsJson('find', url, '--args', text)).toMatchObject([{ id }]);
  }
});

test.concurrent('a Laravel queue that has vanished with its last job is restored', async () => {
  const { client, add, act } = await startSystem('Laravel');
  await add('waiting', tags(0, 3));
  const before = await client.lrange('shop_queues:mail', 0, -1);
  const { backup } = (await act('delete', ...waiting)).last;
  expect(await client.dbsize()).toBe(0);
  expect((await act('restore', '--file', backup)).code).toBe(0);
  expect([await client.lrange('shop_queues:mail', 0, -1), await client.llen('shop_queues:mail:notify')]).toEqual([
    before,
    3,
  ]);
});

test.concurrent('on a cluster jobs are deleted and restored, and a move between slots is refused', async () => {
  const cluster = await startCluster();
  const { client, url } = cluster;
  await (await createBullQueue(cluster, { prefix: '{a}', name: 'video' })).add(3);
  await client.sadd('queues', 'mail');
  await client.lpush('queue:mail', failedJob('A', 'x', { queue: 'mail' }));
  await client.zadd('dead', 1, failedJob('A', 'x', { queue: 'mail' }));
  const sizes = () => Promise.all([client.llen('{a}:video:wait'), client.llen('queue:mail'), client.zcard('dead')]);
  const act = (verb, ...args) => hivetop(['queue', verb, url, '-y', ...args]);
  expect(await act('retry', '-q', 'mail', '--all')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('cluster'),
  });
  const { stdout } = await act('delete', '--name', '.', '--state', 'waiting', '--state', 'dead');
  expect(await sizes()).toEqual([0, 0, 0]);
  expect((await act('restore', '--file', /--file (.*)/.exec(stdout)[1])).code).toBe(0);
  expect(await sizes()).toEqual([3, 1, 1]);
});

test.concurrent('a file that is no undo file is refused, and old undo files are cleared', async () => {
  const { add, act } = await startSystem('Sidekiq');
  await add('waiting', tags(0, 2));
  const { backup } = (await act('delete', ...waiting, '--limit', 1)).last;
  const other = join(tempDir(), 'other.jsonl');
  for (const [text, problem] of [
    ['{"name":"x"}', 'not an undo file'],
    [readFileSync(backup, 'utf8').replace('"version":1', '"version":2'), 'newer hivetop'],
    [readFileSync(backup, 'utf8').replace('"key":"queue:mail"', '"key":"other"'), 'damaged'],
  ]) {
    writeFileSync(other, text);
    expect((await act('restore', '--file', other)).stderr).toContain(problem);
  }
  const old = join(dirname(backup), 'old.jsonl');
  writeFileSync(old, '');
  utimesSync(old, 1e9, 1e9);
  await act('delete', ...waiting);
  expect([existsSync(old), existsSync(backup)]).toEqual([false, true]);
});
