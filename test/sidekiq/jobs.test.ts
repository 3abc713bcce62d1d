import { expect, test } from 'vitest';
import { proposeJobAction } from '../../src/operations/jobs/change.ts';
import { JobGroups } from '../../src/operations/jobs/groups.ts';
import { searchJobs } from '../../src/operations/jobs/search.ts';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { failedJob, jobPayload, writeHeartbeat } from '../support/sidekiq.ts';
import { database, watch } from './fixtures.ts';

const nowSec = () => Date.now() / 1000;
const list = async (url, ...args) => JSON.parse((await hivetop(['queue', ...args, url, '--json'])).stdout);
const act = (url, verb, ...args) => hivetop(['queue', verb, url, '--queue', 'default', '--yes', ...args]);

test('each queue has its own share of the scheduled, retry and dead sets', async () => {
  const { url, client } = await database();
  const now = nowSec();
  await client.sadd('queues', 'default');
  await client.lpush(
    'queue:default',
    ...['First', 'Second'].map((name) =>
      JSON.stringify(jobPayload(name, [], { enqueued_at: Math.round((now - 90) * 1000) })),
    ),
  );
  await client.zadd(
    'retry',
    now + 900,
    failedJob('Newer', 'b', { failed_at: now - 10 }),
    now + 5,
    failedJob('Older', 'a', { failed_at: now - 30 }),
  );
  await client.zadd('dead', now - 20, failedJob('Between', 'c'), now, failedJob('Other', 'd', { queue: 'mail' }));
  await client.zadd('schedule', now + 60, JSON.stringify(jobPayload('Later', [], { queue: 'mail' })));
  const { queues } = await topJson(url);
  expect(queues).toMatchObject([
    { name: 'default', waiting: 2, active: 0, delayed: 0, failed: 3, consumers: 0 },
    { name: 'mail', waiting: 0, delayed: 1, failed: 1 },
  ]);
  expect(queues[0].oldestWaitSec).toBeCloseTo(90, -1.5);
  const names = async (...args) => (await list(url, ...args)).map(({ name }) => name);
  expect(await names('failed', '-q', 'default')).toEqual(['Newer', 'Between', 'Older']);
  expect(await names('waiting')).toEqual(['First', 'Second']);
  expect(await names('delayed')).toEqual(['Later']);
  expect(
    jsonLines((await hivetop(['logs', url, '-n', '2', '--json'])).stdout).map(({ message }) => message.split(' ')[0]),
  ).toEqual(['Newer', 'Other']);
  expect(await act(url, 'pause')).toMatchObject({ code: 2 });
});

test('a retry keeps the bytes, and two at once run each job once', async () => {
  const { url, client } = await database();
  const args = Buffer.concat([
    Buffer.from('"args":[12345678901234567890,1.0,[],"é'),
    Buffer.from([0xff]),
    Buffer.from('"]'),
  ]);
  const odd = (count) =>
    Buffer.concat([Buffer.from('{"queue":"default","jid":"odd",'), args, Buffer.from(`,"retry_count":${count}}`)]);
  await client.zadd('dead', 5, odd(25), 5, failedJob('Neighbour', 'same score', { queue: 'mail' }));
  expect(await act(url, 'retry', '--id', 'odd')).toMatchObject({ code: 0 });
  expect(await client.lpopBuffer('queue:default')).toEqual(odd(24));
  expect(await act(url, 'retry', '--id', 'odd')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no failed job odd'),
  });

  await client.zadd(
    'retry',
    ...Array.from({ length: 3000 }, (_, at) => [
      nowSec() + (at < 600 ? at : 0),
      failedJob('A', 'x', { jid: at }),
    ]).flat(),
  );
  await Promise.all([act(url, 'retry', '--all'), act(url, 'retry', '--all')]);
  const jids = (await client.lrange('queue:default', 0, -1)).map((text) => JSON.parse(text).jid);
  expect([jids.length, new Set(jids).size, await client.zcard('retry'), await client.zcard('dead')]).toEqual([
    3000, 3000, 0, 1,
  ]);
});

test('delete takes the chosen jobs and no others', async () => {
  const { url, client } = await database();
  await client.zadd(
    'dead',
    1,
    failedJob('A', 'x', { jid: 'a' }),
    1,
    failedJob('B', 'x'),
    1,
    failedJob('C', 'x', { queue: 'mail' }),
  );
  expect((await act(url, 'delete', '--id', 'a')).code).toBe(0);
  expect(await client.zcard('dead')).toBe(2);
  expect((await act(url, 'delete', '--all')).code).toBe(0);
  expect(await list(url, 'failed')).toMatchObject([{ name: 'C' }]);
});

test('a job that holds a unique lock is not deleted, and one whose lock has gone is', async () => {
  const { url, client } = await database();
  const locked = (jid) => failedJob('A', 'x', { jid, lock: 'until_executed', lock_digest: `uniquejobs:${jid}` });
  await client.zadd('retry', nowSec() + 600, locked('held'), nowSec() + 600, locked('free'));
  await client.multi().set('uniquejobs:held', 'held').hset('uniquejobs:held:LOCKED', 'held', nowSec()).exec();
  expect(await act(url, 'delete', '--all')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('lock of 1 job (held)'),
  });
  expect((await act(url, 'delete', '--id', 'free')).code).toBe(0);
  expect(await list(url, 'failed')).toMatchObject([{ id: 'held' }]);
});

test('failures are grouped over the whole set, and a group is retried whole', async () => {
  const { url, client } = await database();
  const gone = (at) =>
    failedJob('Hook', `HTTP 410 Gone for endpoint ep_${Math.imul(at, 2654435761).toString(36).replace('-', '')}`);
  await client.zadd(
    'dead',
    Array.from({ length: 3000 }, (_, at) => [nowSec() - at, at % 2 ? gone(at) : failedJob('Hook', 'declined')]).flat(),
  );
  const { session } = await watch(url);
  const groups = new JobGroups();
  await searchJobs(session, { states: ['failed'] }, { onJobs: (jobs) => groups.add(jobs), inAnyOrder: true });
  expect(groups.list().map(({ count, firstAt, latestAt }) => [count, Math.round((latestAt - firstAt) / 1000)])).toEqual(
    Array(2).fill([1500, 2998]),
  );
  const chosen = groups.list().filter(({ error }) => error.includes('410'));
  expect(await (await proposeJobAction(session, 'retry', { groups: chosen })).apply()).toEqual([
    'retried 1,500 of 1,500 jobs',
  ]);
  expect((await client.lrange('queue:default', 0, -1)).every((job) => job.includes('410 Gone'))).toBe(true);
});

test('running jobs are listed longest first, with their workers', async () => {
  const { url, client } = await database();
  const identity = await writeHeartbeat(client, 7, { hash: { busy: 2 } });
  const work = (name, sec) =>
    JSON.stringify({ queue: 'default', payload: JSON.stringify(jobPayload(name)), run_at: nowSec() - sec });
  await client.hset(`${identity}:work`, 'a', work('Quick', 5), 'b', work('Slow', 600));
  expect(await list(url, 'active')).toMatchObject([{ name: 'Slow', worker: 'app-1:7' }, { name: 'Quick' }]);
});

test.each(['lpush', 'zrem', 'sadd'])(
  'a retry by a user who may not run %s neither loses nor doubles the job',
  async (command) => {
    const { server, client } = await database();
    await client.zadd('dead', 1, failedJob('A', 'x'));
    await client.acl('SETUSER', 'limited', 'on', '>pw', '~*', '+@all', `-${command}`);
    expect((await act(`redis://limited:pw@127.0.0.1:${server.port}`, 'retry', '--all')).code).toBe(1);
    expect([await client.zcard('dead'), await client.llen('queue:default')]).toEqual([1, 0]);
  },
);

test('a read-only user sees everything, and a narrower one is told what is missing', async () => {
  const { server, client } = await database();
  await writeHeartbeat(client, 7);
  await client.lpush('queue:default', JSON.stringify(jobPayload('A')));
  await client.zadd('dead', nowSec(), failedJob('A', 'x'));
  await client.acl('SETUSER', 'viewer', 'on', '>pw', '~*', '+@read');
  await client.acl('SETUSER', 'narrow', 'on', '>pw', '~*', '+@read', '-@sortedset', '-llen', '-scan');
  await client.acl('SETUSER', 'stranger', 'on', '>pw', '~other:*', '+@read');
  const as = (user) => `redis://${user}:pw@127.0.0.1:${server.port}`;
  expect(await topJson(as('viewer'))).toMatchObject({ workers: [{ pid: 7 }], queues: [{ waiting: 1, failed: 1 }] });
  expect(await list(as('viewer'), 'failed')).toHaveLength(1);
  expect(await hivetop(['worker', 'dump', as('viewer'), '--pid', '7', '--yes'])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/may not run/),
  });

  const narrow = await topJson(as('narrow'));
  expect(narrow).toMatchObject({
    workers: [{ pid: 7 }],
    queues: [{ waiting: null, failed: null, problem: 'this Redis user may not run LLEN' }],
  });
  expect(narrow.sources[0].notices.join()).toMatch(
    /may not run SCAN.*cannot read the dead set: this Redis user may not run ZCARD/,
  );
  expect(await hivetop(['top', '--json', as('stranger')])).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/may not use that key/),
  });
});

test('a 30 MB payload, text that is not JSON and keys of the wrong type show as what they are', async () => {
  const { url, client } = await database();
  const huge = { jid: 'huge', args: ['x'.repeat(30 << 20)], enqueued_at: nowSec() - 100 };
  await client.sadd('queues', 'default', 'junk', 'wrong');
  await client.lpush('queue:default', JSON.stringify(jobPayload('Huge', [], huge)));
  await client.lpush('queue:junk', 'not \x1b[2Jjson');
  await client.mset('queue:wrong', 'text', 'schedule', 'text', 'app-1:9:x', 'text');
  await client.zadd('dead', nowSec(), failedJob('Huge', 'too big', huge), nowSec() - 1, 'not json');
  await client.sadd('processes', 'app-1:9:x');
  await writeHeartbeat(client, 7);

  const { queues, workers, sources } = await topJson(url);
  expect(workers).toHaveLength(1);
  expect(Object.fromEntries(queues.map((queue) => [queue.name, queue]))).toMatchObject({
    default: { waiting: 1, failed: 1, delayed: null, facts: { 'Next job': '30M in size' } },
    junk: { waiting: 1, oldestWaitSec: null, facts: { 'Next job': 'not JSON' } },
    wrong: { waiting: null, problem: 'the key holds another type of value' },
    '(no queue)': { failed: 1 },
  });
  expect(sources[0].notices.join()).toMatch(
    /cannot read the schedule set: the key holds another type.*cannot read 1 process/,
  );
  const [detail] = await list(url, 'failed', '--id', 'huge');
  expect(detail).toMatchObject({
    name: 'Huge',
    facts: { Size: '30M' },
    arguments: expect.stringMatching(/more characters cut]$/),
  });
  expect(await list(url, 'waiting', '-q', 'junk')).toMatchObject([{ name: '(not JSON)' }]);

  const { fleet } = await watch(url);
  const sent = async () => Number(/total_net_output_bytes:(\d+)/.exec(await client.info('stats'))[1]);
  await eventually(() => fleet().queues.find(({ name }) => name === 'default').failed === 1);
  const before = await sent();
  await client.zadd('dead', nowSec(), failedJob('Small', 'x', { queue: 'junk' }));
  await eventually(() => fleet().queues.find(({ name }) => name === 'junk').failed === 1);
  expect((await sent()) - before).toBeLessThan(1e6);

  expect((await hivetop(['queue', 'delete', url, '-q', '(no queue)', '--all', '--yes'])).code).toBe(0);
  expect((await act(url, 'retry', '--all')).code).toBe(0);
  expect([await client.zcard('dead'), await client.llen('queue:default')]).toEqual([1, 2]);
});

test('the permissions in the manual are enough for a retry', async () => {
  const { server, client } = await database();
  await client.zadd('dead', 1, failedJob('A', 'x'));
  await client.acl('SETUSER', 'operator', ...'on >pw ~* +@read +eval +evalsha +sadd +lpush +zrem'.split(' '));
  expect((await act(`redis://operator:pw@127.0.0.1:${server.port}`, 'retry', '--all')).code).toBe(0);
  expect(await client.llen('queue:default')).toBe(1);
});
