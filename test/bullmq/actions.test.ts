import { describe, expect, onTestFinished, test } from 'vitest';
import { proposeJobAction } from '../../src/operations/jobs/change.ts';
import { readJobDetail } from '../../src/operations/jobs/found-job.ts';
import { searchJobs } from '../../src/operations/jobs/search.ts';
import { createBullQueue, libraries } from '../support/bullmq.ts';
import { hivetop, startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { jobsJson, queueJson, watchQueue } from '../support/queue-views.ts';
import { changeCount, redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

async function setUp(major, failures = 0) {
  const server = await startRedis();
  const mail = await createBullQueue(server, { major, streams: { events: { maxLen: 5000 } } });
  const args = (verb, ...rest) => ['queue', verb, server.url, '--queue', 'mail', '--yes', ...rest];
  /** Runs a worker until `done` says so. */
  async function work(done) {
    const worker = await mail.startWorker({ concurrency: 20 });
    await eventually(done, 60_000);
    worker.signal('SIGTERM');
    await worker.exited;
  }
  async function expectEachRunsOnce(ids) {
    await work(() => mail.runs().length >= ids.length);
    expect(mail.doneIds()).toEqual(ids.toSorted());
  }
  const ids = failures > 0 ? await mail.add(failures, { failTimes: 1, logs: ['tried'] }) : [];
  if (failures > 0) await work(async () => (await mail.queue.getFailedCount()) === failures);
  const act = (...words) => hivetop(args(...words));
  return { server, client: redisClient(server), mail, ids, args, act, work, expectEachRunsOnce };
}

describe.each([5, 6])('BullMQ %i', (major) => {
  test('retry and delete take only the named failed jobs, once, and keep the bytes and the settings', async () => {
    const { client, mail, act, expectEachRunsOnce } = await setUp(major, 4);
    const data = '{ "failTimes":1, "big":12345678901234567890, "text":"\\u00e9" }';
    await client.hset('bull:mail:1', 'data', data);
    const meta = await client.hgetall('bull:mail:meta');
    const changes = await changeCount(client);
    expect((await act('retry', '--all', '--dry-run')).stdout).toContain('Move 4 failed jobs back to waiting');
    expect((await act('delete', '--all', '--read-only')).code).toBe(2);
    expect(await changeCount(client)).toBe(changes);

    expect((await act('retry', '--id', '1')).stdout).toContain('retried 1 of 1 job');
    for (const verb of ['retry', 'delete']) {
      expect(await act(verb, '--id', '1')).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('no failed job 1'),
      });
    }
    expect((await act('delete', '--id', '2')).code).toBe(0);
    expect(await client.exists('bull:mail:2', 'bull:mail:2:logs')).toBe(0);
    expect((await act('retry', '--all')).stdout).toContain('retried 2 of 2 jobs');
    expect(await client.hget('bull:mail:1', 'data')).toBe(data);
    expect(await client.hgetall('bull:mail:meta')).toEqual(meta);
    expect(await mail.queue.getFailedCount()).toBe(0);
    await expectEachRunsOnce(['1', '3', '4']);
  });

  test.each([
    ['hivetop', 'hivetop'],
    ['hivetop', 'the application'],
    ['the application', 'hivetop'],
    ['the application', 'the application'],
  ])('no job is lost when %s pauses, jobs are added and retried, and %s resumes', async (pauser, resumer) => {
    const { mail, ids, act, expectEachRunsOnce } = await setUp(major, 1);
    const by = async (who, verb) => (who === 'hivetop' ? expect((await act(verb)).code).toBe(0) : mail.queue[verb]());
    ids.push(...(await mail.add(3)));
    await by(pauser, 'pause');
    expect(await mail.queue.isPaused()).toBe(true);
    ids.push(...(await mail.add(2)));
    expect((await act('retry', '--all')).stdout).toContain('mail is paused');
    await by(resumer, 'resume');
    await expectEachRunsOnce(ids);
  });

  test('a job that is retried between preview and yes is neither deleted nor doubled', async () => {
    const { server, client, mail, ids, expectEachRunsOnce } = await setUp(major, 2);
    const { session, row } = await watchQueue(server.url);
    const deletion = await proposeJobAction(session, 'delete', { queues: [row()], ids: ['1'] });
    const retry = await proposeJobAction(session, 'retry', { queues: [row()] });
    await (await mail.queue.getJob('1')).retry();
    await client.zadd('bull:mail:failed', Date.now(), 'failed-later');
    expect(await deletion.apply()).toEqual([expect.stringContaining('deleted 0 of 1 job; 1 had changed')]);
    expect(await retry.apply()).toEqual(['retried 1 of 2 jobs; 1 had changed since the preview']);
    expect(await client.zrange('bull:mail:failed', 0, -1)).toEqual(['failed-later']);
    await expectEachRunsOnce(ids);
  });

  test("a flow's parent runs after its failed child is retried, and the child is not deleted from under it", async () => {
    const { server, mail, act, work } = await setUp(major);
    const flows = new libraries[major].FlowProducer({ connection: { host: '127.0.0.1', port: server.port } });
    onTestFinished(() => flows.close());
    const child = { name: 'part', queueName: 'mail', data: { failTimes: 1 }, opts: { jobId: 'child' } };
    await flows.add({ name: 'whole', queueName: 'mail', data: {}, opts: { jobId: 'parent' }, children: [child] });
    await work(() => mail.queue.getFailedCount());
    expect(await act('delete', '--all')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('parents wait for 1 job'),
    });
    const [parent, listed] = await jobsJson('find', server.url, '--id', 'parent', '--id', 'child');
    expect(parent).toMatchObject({
      state: 'waiting-children',
      facts: { 'Children unfinished': '1: part (bull:mail:child)' },
    });
    expect(listed.facts.Parent).toBe('whole (bull:mail:parent)');
    expect((await act('retry', '--all')).code).toBe(0);
    await work(() => mail.runs().length === 2);
    expect(mail.runs().map((run) => run.id)).toEqual(['child', 'parent']);
    expect((await jobsJson('completed', server.url)).map(({ id }) => id).sort()).toEqual(['child', 'parent']);
  });

  test.each([
    ['all at once', [['--all']]],
    [
      'from the top down',
      [
        ['--id', 'top'],
        ['--id', 'parent'],
        ['--id', 'child'],
      ],
    ],
  ])('parents that a child has failed wait for it again when they are retried %s', async (_, retries) => {
    const { server, client, mail, act, work } = await setUp(major);
    const flows = new libraries[major].FlowProducer({ connection: { host: '127.0.0.1', port: server.port } });
    onTestFinished(() => flows.close());
    const job = (jobId, data, children) => ({
      name: jobId,
      queueName: 'mail',
      data,
      children,
      opts: { jobId, failParentOnFailure: true },
    });
    await flows.add(job('top', {}, [job('parent', {}, [job('child', { failTimes: 1, ms: 200 })])]));
    await work(async () => (await mail.queue.getFailedCount()) === 3);
    for (const words of retries) expect((await act('retry', ...words)).code).toBe(0);
    expect(await client.lrange('bull:mail:wait', 0, -1)).toEqual(['child']);
    await work(() => mail.runs().length === 3);
    expect(mail.runs().map((run) => run.id)).toEqual(['child', 'parent', 'top']);
  });

  test('a restore gives back every byte, the logs and the priority, also into a paused queue', async () => {
    const { server, client, mail, ids, act, expectEachRunsOnce } = await setUp(major, 1);
    ids.push(...(await mail.add(2)), ...(await mail.add(1, { opts: { priority: 5 } })));
    await client.hset('bull:mail:2', 'odd', Buffer.from([0xff, 0]));
    const stored = () =>
      Promise.all([
        ...ids.map((id) => client.hgetallBuffer(`bull:mail:${id}`)),
        client.lrange('bull:mail:1:logs', 0, -1),
      ]);
    const before = await stored();
    const { stdout } = await act('delete', '--all', '--state', 'failed', '--state', 'waiting');
    expect(await client.keys('bull:mail:*[0-9]*')).toEqual([]);
    await mail.queue.pause();
    expect((await hivetop(['queue', 'restore', server.url, '--file', /--file (.*)/.exec(stdout)[1], '-y'])).code).toBe(
      0,
    );
    expect(await stored()).toEqual(before);
    expect(await mail.queue.getJobCounts('failed', 'prioritized')).toMatchObject({ failed: 1, prioritized: 1 });
    await mail.queue.resume();
    await expectEachRunsOnce(ids.slice(1));
  });
});

test('a retry that is killed halfway, then run by two operators at once, moves each job once', async () => {
  const { client, args, act } = await setUp(6);
  const count = 20_000;
  const fill = `for id = 1, ${count} do redis.call('HSET', 'bull:mail:' .. id, 'name', 'send', 'data', '{}')
    redis.call('ZADD', 'bull:mail:failed', id, id) end`;
  await client.eval(fill, 0);
  const first = startHivetop(args('retry', '--all'));
  await eventually(() => client.llen('bull:mail:wait'));
  await first.kill();
  expect(await client.zcard('bull:mail:failed')).toBeGreaterThan(0);
  const results = await Promise.all([act('retry', '--all'), act('retry', '--all')]);
  expect(results.map(({ code }) => code)).toContain(0);
  const waiting = await client.lrange('bull:mail:wait', 0, -1);
  expect([waiting.length, new Set(waiting).size, await client.zcard('bull:mail:failed')]).toEqual([count, count, 0]);
});

test('in a fleet of both versions, resume merges both lists, and jobs left behind are reported', async () => {
  const { server, client, mail, act, expectEachRunsOnce } = await setUp(5);
  const newer = await createBullQueue(server, { major: 6 });
  const ids = await mail.add(3);
  expect((await act('pause')).code).toBe(0);
  ids.push(...(await mail.add(2)), ...(await newer.add(2)));
  await client.hdel('bull:mail:meta', 'paused');
  expect(await queueJson(server.url)).toMatchObject({ waiting: 7, problem: expect.stringContaining('2 jobs left') });
  expect(await act('pause')).toMatchObject({ code: 2, stderr: expect.stringContaining('resume it first') });
  expect((await act('resume')).code).toBe(0);
  await expectEachRunsOnce(ids);
});

test('a queue of an unknown version is not paused, and one of another library is not changed', async () => {
  const { client, act } = await setUp(6, 1);
  await client.hdel('bull:mail:meta', 'version');
  expect((await act('retry', '--all')).code).toBe(0);
  expect(await act('pause')).toMatchObject({ code: 2, stderr: expect.stringContaining('which BullMQ') });
  await client.hset('bull:mail:meta', 'version', 'bullmq-pro:7.1.0');
  expect(await act('delete', '--all', '--state', 'waiting')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('bullmq-pro:7.1.0'),
  });
});

test('the jobs of BullMQ 4, which stores no version, are listed and not changed', async () => {
  const { server, act } = await setUp(4, 1);
  for (const verb of ['retry', 'delete']) {
    expect(await act(verb, '--all')).toMatchObject({ code: 2, stderr: expect.stringContaining('version 4') });
  }
  expect(await jobsJson('failed', server.url)).toMatchObject([{ id: '1', attempts: 1 }]);
});

test('a retry into a key of the wrong type leaves the job failed, and odd ids can be named', async () => {
  const { server, client, act } = await setUp(6, 1);
  await client.set('bull:mail:wait', 'text');
  expect((await act('retry', '--all')).code).toBe(1);
  expect(await client.zcard('bull:mail:failed')).toBe(1);
  await client.del('bull:mail:wait');

  const odd = 'line\nbreak\x1b[0m';
  await client.hset(`bull:mail:${odd}`, 'name', 'odd', 'data', '{}');
  await client.zadd('bull:mail:failed', 5, odd, 6, 'ghost');
  const { id } = (await jobsJson('failed', server.url)).find((job) => job.name === 'odd');
  expect((await act('retry', '--id', id)).code).toBe(0);
  expect(await client.lrange('bull:mail:wait', 0, -1)).toEqual([odd]);
  expect(await act('retry', '--all')).toMatchObject({ code: 1, stderr: expect.stringContaining('to run): ghost') });
  expect((await act('delete', '--id', 'ghost')).code).toBe(0);
  expect(await client.zcard('bull:mail:failed')).toBe(0);
});

test('a failed job that has been retried is no longer shown as failed', async () => {
  const { server, act } = await setUp(6, 1);
  const { session, row } = await watchQueue(server.url);
  const found = [];
  await searchJobs(session, { states: ['failed'] }, { onJobs: (jobs) => found.push(...jobs) });
  expect(await readJobDetail(session, found[0])).toMatchObject({ id: '1', state: 'failed' });
  await act('retry', '--all');
  await eventually(() => row().waiting === 1);
  expect(await readJobDetail(session, found[0])).toBeNull();
});
