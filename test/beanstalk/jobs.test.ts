import { expect, test } from 'vitest';
import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { jobsJson, queueJson } from '../support/queue-views.ts';

async function setUp(serverArgs) {
  const server = await startBeanstalkd(serverArgs);
  const client = await connectBeanstalkd(server.port);
  const act = (verb, ...args) => hivetop(['queue', verb, server.url, '--queue', 'mail', '--yes', ...args]);
  return { server, client, act, job: (id) => client.stats(`stats-job ${id}`) };
}

function times(count, make) {
  return Promise.all(Array.from({ length: count }, make));
}

test('retrying twice moves the buried job once and leaves the delayed one alone', async () => {
  const { client, act, job } = await setUp();
  const [buried, delayed] = [await client.bury('mail'), await client.put('mail', 'later', { delaySec: 600 })];
  expect(await act('retry', '--all')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('retried 1 of 1 job'),
  });
  expect(await act('retry', '--all')).toMatchObject({ code: 2, stderr: expect.stringContaining('no failed jobs') });
  expect(await job(buried)).toMatchObject({ state: 'ready', kicks: 1 });
  expect(await job(delayed)).toMatchObject({ state: 'delayed', kicks: 0 });
});

test('an id is acted on only when that job is buried in that tube', async () => {
  const { client, act, job } = await setUp();
  const [first, second, foreign] = [await client.bury('mail'), await client.bury('mail'), await client.bury('other')];
  const [ready, delayed] = [await client.put('mail'), await client.put('mail', 'later', { delaySec: 600 })];
  for (const id of [foreign, ready, delayed, '999', `${first}\r\ndelete ${ready}`]) {
    for (const verb of ['retry', 'delete']) expect((await act(verb, '--id', second, '--id', id)).code).toBe(2);
  }
  expect((await act('delete', '--id', second, '--read-only')).code).toBe(2);
  expect((await act('delete', '--id', second)).code).toBe(0);
  const states = await Promise.all([first, second, foreign, ready, delayed].map(job));
  expect(states.map((stats) => stats?.state)).toEqual(['buried', undefined, 'buried', 'ready', 'delayed']);
});

test('two operators who retry at once move each job once', async () => {
  const { client, act } = await setUp();
  const ids = await times(3000, () => client.bury('mail'));
  await client.put('mail', 'later', { delaySec: 600 });
  const runs = await Promise.all([act('retry', '--all'), act('retry', '--all')]);
  const moved = runs.map(({ stdout }) => Number(/retried ([\d,]+)[^\n]*\n$/.exec(stdout)?.[1].replace(',', '') ?? 0));
  expect(moved[0] + moved[1]).toBe(ids.length);
  expect(await client.stats('stats-tube mail')).toMatchObject({
    'current-jobs-ready': 3000,
    'current-jobs-delayed': 1,
  });
});

test('jobs that lie far apart among others are found and retried', async () => {
  const { server, client, act } = await setUp();
  const fill = async () => {
    await client.send('use other');
    for (let round = 0; round < 30; round++) await times(1000, () => client.send('put 0 0 60 0\r\n'));
  };
  await client.bury('mail');
  await fill();
  await client.bury('mail');
  await fill();
  const { stdout, stderr } = await hivetop(['queue', 'failed', server.url, '--json']);
  expect([JSON.parse(stdout).length, stderr]).toEqual([2, expect.not.stringContaining('cannot list')]);
  expect((await act('retry', '--all')).stdout).toContain('retried 2 of 2 jobs');
});

test('pause holds jobs back and resume lets them go', async () => {
  const { server, client, act } = await setUp();
  await client.put('mail');
  await client.watchOnly('mail');
  expect((await act('pause')).code).toBe(0);
  expect((await client.send('reserve-with-timeout 0')).status).toBe('TIMED_OUT');
  expect(await queueJson(server.url)).toMatchObject({ paused: true, waiting: 1 });
  expect((await act('resume')).code).toBe(0);
  expect((await client.send('reserve-with-timeout 5')).status).toBe('RESERVED');
  expect((await queueJson(server.url)).paused).toBe(false);
});

test('the pause of a tube that a polling worker keeps empty is refused, and holds once a job keeps the tube', async () => {
  const { server, client, act } = await setUp();
  const app = createLaravelApp({ beanstalkPort: server.port });
  const worker = app.startWorker({ queue: 'high,mail' });
  await eventually(() => client.stats('stats-tube mail'));
  expect((await act('pause')).code).toBe(2);
  await app.push({ queue: 'mail', delaySec: 600 });
  expect((await act('pause')).code).toBe(0);
  expect((await act('delete', '--all', '--state', 'delayed')).stderr).toContain('forgets the pause');
  const [, served] = [await app.push({ queue: 'mail' }), await app.push({ queue: 'high' })];
  await eventually(() => app.runs().length > 0);
  await worker.kill();
  expect(app.runs().map(({ id }) => id)).toEqual(served);
});

test('each set of jobs is listed in its order, also after a restart from the binlog', async () => {
  const { server, client } = await setUp(['-b', tempDir()]);
  await times(100, async () => client.send(`delete ${await client.put('other')}`));
  const [low, high] = [await client.put('mail', 'a', { priority: 9 }), await client.put('mail', 'b', { priority: 1 })];
  const late = await client.put('mail', 'c', { delaySec: 900 });
  const soon = await client.put('mail', 'd', { delaySec: 600 });
  const [older, newer, held] = [await client.bury('mail'), await client.bury('mail'), await client.put('mail')];
  await server.restart();
  await (await connectBeanstalkd(server.port)).send(`reserve-job ${held}`);
  const ids = async (set) => (await jobsJson(set, server.url, '--queue', 'mail')).map(({ id }) => id);
  expect(await Promise.all(['waiting', 'delayed', 'failed', 'active'].map(ids))).toEqual([
    [high, low],
    [soon, late],
    [newer, older],
    [held],
  ]);
});

test('Laravel jobs show by class with their secrets masked, however large', async () => {
  const { server } = await setUp(['-z', '1000000']);
  const app = createLaravelApp({ beanstalkPort: server.port });
  await app.push({ queue: 'mail' });
  await app.push({ queue: 'mail', job: 'ChargeCard', bytes: 300_000 });
  const jobs = await jobsJson('waiting', server.url, '--id', '1', '--id', '2');
  expect(jobs.map(({ name }) => name)).toEqual([
    expect.stringMatching(/SendMail$/),
    expect.stringMatching(/ChargeCard$/),
  ]);
  expect(JSON.stringify(jobs)).not.toContain('private-argument');
});

test('any other body shows as clean text that is cut visibly, and is restored byte for byte', async () => {
  const { server, client } = await setUp(['-z', '1000000']);
  const id = await client.bury('mail', `one\r\nOK 1\r\n\x1b[2J\0\xff${'x'.repeat(100_000)}`);
  const [job] = await jobsJson('failed', server.url, '--id', id);
  expect(job.arguments).toMatch(/^one\nOK 1\n\ufffd\ufffdx+… \[\d+ more characters cut\]$/);
  const { body } = await client.send(`peek ${id}`);
  const { stdout } = await hivetop(['queue', 'delete', server.url, '--id', id, '-y']);
  await hivetop(['queue', 'restore', server.url, '--file', /--file (.*)/.exec(stdout)[1], '-y']);
  expect([(await client.send('peek 2')).body === body, (await client.stats('stats-job 2')).state]).toEqual([
    true,
    'buried',
  ]);
});

test('buried jobs are in the log, stored and live, each burial once', async () => {
  const { server, client } = await setUp();
  await createLaravelApp({ beanstalkPort: server.port }).push({ queue: 'mail', job: 'ChargeCard' });
  await client.send('reserve-job 1');
  await client.send('bury 1 0');
  const follower = startHivetop(['logs', server.url, '--follow', '--json']);
  const entries = (count) => eventually(() => jsonLines(follower.stdout).length >= count && jsonLines(follower.stdout));
  expect(await entries(1)).toMatchObject([
    { service: 'mail', level: 'error', message: expect.stringMatching(/ChargeCard buried as job 1 after 1 attempt$/) },
  ]);

  await times(300, (_, at) => client.bury(at % 2 ? 'mail' : 'sms'));
  await entries(301);
  await client.send('reserve-job 1');
  await client.send('bury 1 0');
  const messages = (await entries(302)).map(({ message }) => message);
  expect([messages.length, new Set(messages).size]).toEqual([302, 302]);
  expect(messages.at(-1)).toMatch(/job 1 after 2 attempts$/);
  expect(follower.stderr).not.toContain('not shown');

  await client.send(`delete ${await client.bury('mail')}`);
  await eventually(
    () => follower.stderr.includes('1 buried job not shown') || jsonLines(follower.stdout).length === 303,
  );
});
