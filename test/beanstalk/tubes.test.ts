import { expect, onTestFinished, test } from 'vitest';
import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { hivetop, topJson } from '../support/cli.ts';
import { startNats } from '../support/hemera.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { eventually, freePort } from '../support/processes.ts';
import { near, queueJson, watchQueue } from '../support/queue-views.ts';
import { startMosquitto, startRedis } from '../support/servers.ts';
import { runJobs } from './workload.ts';

async function setUp() {
  const server = await startBeanstalkd();
  return { server, client: await connectBeanstalkd(server.port) };
}

async function startWorker(server, tube) {
  const worker = await connectBeanstalkd(server.port);
  await worker.watchOnly(tube);
  await worker.send('reserve-with-timeout 0');
  return worker;
}

test('counts equal stats-tube, and looking changes nothing', async () => {
  const { server, client } = await setUp();
  await startWorker(server, 'mail');
  for (let job = 0; job < 6; job++) await client.put('mail');
  await startWorker(server, 'mail');
  for (let job = 0; job < 3; job++) await client.put('mail', 'later', { delaySec: 600 });
  for (let job = 0; job < 2; job++) await client.bury('mail');
  const before = await client.stats('stats-tube mail');

  const { queues, services, systems } = await topJson(server.url);
  const mail = queues.find(({ name }) => name === 'mail');
  expect(mail).toMatchObject({ waiting: 5, active: 1, delayed: 3, failed: 2, consumers: 2, paused: false });
  expect([mail.waiting, mail.active, mail.delayed, mail.failed, mail.consumers]).toEqual(
    ['jobs-ready', 'jobs-reserved', 'jobs-delayed', 'jobs-buried', 'watching'].map((key) => before[`current-${key}`]),
  );
  expect(mail).toMatchObject({ jobsPerSec: 0, errorsPerSec: null });
  expect(mail.oldestWaitSec).toBeGreaterThanOrEqual(1);
  expect(services.find(({ name }) => name === 'mail')).toMatchObject({ workers: 2, loadPercent: 50, queued: 5 });
  expect(systems[0].facts).toMatchObject({ Ready: '5', Buried: '2', 'Jobs since start': '11' });
  expect(await client.stats('stats-tube mail')).toEqual(before);
});

test('tube names stay text, and a default tube that nobody uses is left out', async () => {
  const { server, client } = await setUp();
  const names = ['007', '1.10', '1e3', '__proto__', 'a+b/c;$(d)', 'null', 'true'];
  for (const name of names) await client.put(name);
  const { queues, services } = await topJson(server.url);
  expect(queues.map(({ name }) => name).sort()).toEqual(names);
  expect(services.map(({ name }) => name).sort()).toEqual(names);
});

test('producers and our own connection are not workers, of default or of a watched tube', async () => {
  const { server, client } = await setUp();
  await startWorker(server, 'default');
  await client.put('default');
  const { queues } = await topJson(`${server.url}?watch=a+b,default`);
  expect(Object.fromEntries(queues.map(({ name, consumers }) => [name, consumers]))).toEqual({ default: 1, 'a+b': 0 });
});

test('arrivals and completions are within 10%', async () => {
  const { server } = await setUp();
  const stop = await runJobs(server.port, 'mail', 40);
  await eventually(async () => {
    const { jobsPerSec, arrivalsPerSec } = await queueJson(server.url);
    return near(jobsPerSec, 40) && near(arrivalsPerSec, 40);
  });
  stop();
});

test('the wait of the next job leaves out its delay', async () => {
  const { server, client } = await setUp();
  const id = await client.put('mail', 'job', { delaySec: 3 });
  await eventually(async () => (await client.stats(`stats-job ${id}`)).state === 'ready');
  const { oldestWaitSec } = await queueJson(server.url);
  const { age } = await client.stats(`stats-job ${id}`);
  expect(oldestWaitSec).toBeGreaterThanOrEqual(1);
  expect(oldestWaitSec).toBeLessThanOrEqual(age - 2);
});

test('a tube that vanishes and comes back gives no negative or huge rate', async () => {
  const { server, client } = await setUp();
  await client.watchOnly('mail');
  for (let job = 0; job < 2000; job++) client.send(`delete ${await client.put('mail')}`);
  const { row, readings } = await watchQueue(server.url);
  await eventually(() => row().jobsPerSec === 0);
  client.close();
  const stop = await runJobs(server.port, 'mail', 20);
  await eventually(() => near(row().jobsPerSec, 20, 0.2));
  stop();
  await eventually(() => !row());
  const again = await runJobs(server.port, 'mail', 20);
  await eventually(() => near(row()?.jobsPerSec, 20, 0.2));
  again();
  expect(readings.filter(({ jobsPerSec }) => jobsPerSec < 0 || jobsPerSec > 60)).toEqual([]);
});

test('a Laravel worker on two queues lets its tubes vanish: the rate is unknown, not zero, until they are watched', async () => {
  const { server, client } = await setUp();
  const app = createLaravelApp({ beanstalkPort: server.port });
  const { body } = await client.send(`peek ${(await app.push({ queue: 'mail' })).length}`);
  const worker = app.startWorker({ queue: 'high,mail' });
  const producer = setInterval(() => client.put('mail', body), 100);
  const stop = await runJobs(server.port, 'steady', 100);
  onTestFinished(() => Promise.all([clearInterval(producer), stop(), worker.kill()]));
  await eventually(() => app.runs().length > 5);

  const { row, readings, session } = await watchQueue(server.url);
  const steady = () => session.fleet.snapshot.queues.find(({ name }) => name === 'steady');
  await eventually(() => readings.length > 3 && near(steady().jobsPerSec, 100) && row()?.jobsPerSec === null);
  expect(readings.filter(({ jobsPerSec }) => jobsPerSec !== null && jobsPerSec < 5)).toEqual([]);
  await eventually(() => session.fleet.snapshot.sources[0].notices[0].includes('?watch='));

  await eventually(async () => near((await queueJson(`${server.url}?watch=high,mail`)).jobsPerSec, 10, 0.2));
});

test.each([
  ['Redis', startRedis, /not a Beanstalkd server: it answered "-ERR/],
  ['NATS', startNats, /not a Beanstalkd server: it answered "INFO/],
  ['Mosquitto', startMosquitto, /is it Beanstalkd\?/],
  ['a closed port', async () => ({ port: await freePort() }), /connection refused/],
])('%s in place of Beanstalkd gives one clear line', async (_, startOther, line) => {
  const { port } = await startOther();
  const { code, stdout, stderr } = await hivetop(['top', '--json', `beanstalk://127.0.0.1:${port}`]);
  expect([code, stdout, stderr.trimEnd().split('\n').length]).toEqual([3, '', 1]);
  expect(stderr).toMatch(line);
});

test('a frozen server does not hold up another', async () => {
  const [{ server, client }, frozen] = [await setUp(), await startBeanstalkd()];
  await client.put('mail');
  frozen.signal('SIGSTOP');
  const { code, stdout, stderr } = await hivetop(['top', '--json', frozen.url, server.url]);
  expect([code, JSON.parse(stdout).queues[0].waiting]).toEqual([3, 1]);
  expect(stderr).toContain(`${frozen.url}: no answer`);
});

test('a password, a path and a bad tube name in the URL are refused', async () => {
  const { url } = await startBeanstalkd();
  for (const [bad, line] of [
    [url.replace('//', '//me:secret@'), 'no users or passwords'],
    [`${url}/mail`, 'no path'],
    [`${url}?watch=a%0D%0Adelete%201`, 'not a tube name'],
  ]) {
    const { code, stderr } = await hivetop(['top', '--json', bad]);
    expect([code, stderr.includes(line), stderr.includes('secret')]).toEqual([2, true, false]);
  }
});
