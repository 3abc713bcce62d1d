import { writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { startBeanstalkd } from '../support/beanstalkd.ts';
import { hivetop, topJson } from '../support/cli.ts';
import { startHemera, startNats, subscribe } from '../support/hemera.ts';
import { eventually, freePort, startServer, tempDir } from '../support/processes.ts';
import { near } from '../support/queue-views.ts';
import { makeCertificate, startRedis } from '../support/servers.ts';
import { startFleet } from './fleet.ts';

const mebibyte = 2 ** 20;

async function failure(...args) {
  const { code, stdout, stderr } = await hivetop(['top', '--json', ...args]);
  expect([code, stdout, stderr.trimEnd().split('\n').length]).toEqual([3, '', 1]);
  return stderr;
}

test.each(['latest', 'controlplane'])('two instances at 20 requests/s read as 2 and 20 (%s)', async (fixture) => {
  const { nats, add } = await startFleet();
  const instances = await Promise.all([add({ fixture }), add({ fixture })]);
  await add({ fixture, callsPerSec: 20 });
  const tap = await subscribe(nats.port, 'stats', 'controlplane');
  const { services, workers } = await eventually(async () => {
    const top = await topJson(nats.url);
    return near(top.services[0].jobsPerSec, 20) && top;
  });
  expect(services).toMatchObject([{ name: 'math', workers: 2, errorsPerSec: null, loadPercent: null, queued: null }]);
  expect(workers.map(({ host, pid }) => `${host}:${pid}`).sort()).toEqual(
    instances.map(({ pid }) => `${hostname()}:${pid}`).sort(),
  );
  expect(workers.every(({ cpuPercent }) => cpuPercent !== null)).toBe(true);
  expect(tap.heard).not.toContain('MSG');
});

test('a process with two topics is one worker; other clients are none; a remote pid is unknown', async () => {
  const { nats, add, remoteUrl } = await startFleet();
  await add({ topics: ['store', 'math'] });
  await subscribe(nats.port, 'orders workers', 'math');
  const { workers, jobClasses } = await topJson(remoteUrl);
  expect(workers).toMatchObject([{ service: 'math+store', host: '127.0.0.1', pid: null, memoryBytes: null }]);
  expect(jobClasses.map(({ name }) => name).sort()).toEqual(['math', 'store']);
});

test.each(['latest', 'controlplane', 'stats'])(
  'hemera-stats gives memory and delay, or leaves them unknown (%s)',
  async (fixture) => {
    const { nats, add, remoteUrl } = await startFleet();
    const setup = { fixture, stats: true };
    const instances = [
      await add({ ...setup, sampled: true }),
      await add({ ...setup, sampled: true }),
      await add({ ...setup, topics: ['unsampled'] }),
    ];
    const tap = await subscribe(nats.port, 'stats');
    const { services, workers } = await eventually(async () => {
      const top = await topJson(remoteUrl);
      return top.workers.filter(({ memoryBytes }) => memoryBytes > 20 * mebibyte).length === 2 && top;
    });
    const [math, unsampled] = services;
    expect(math.memoryBytes).toBe(workers[0].memoryBytes + workers[1].memoryBytes);
    expect(math.facts['Event-loop delay']).toMatch(/ ms$/);
    expect([unsampled.memoryBytes, unsampled.facts]).toEqual([null, {}]);

    const requests = [...tap.heard.matchAll(/^\{.*\}$/gm)].map(([json]) => JSON.parse(json));
    expect(requests.length).toBeGreaterThan(1);
    for (const request of requests)
      expect(Object.keys(request)).toEqual(['pattern', 'meta', 'delegate', 'trace', 'request']);
    expect(instances.map(({ child }) => child.exitCode)).toEqual([null, null, null]);
  },
);

test('errors and latency come from listening, which takes no request and is off unless asked for', async () => {
  const { nats, add } = await startFleet();
  await add();
  const caller = await add({ callsPerSec: 40, failEvery: 4, ms: 100 });
  const listeners = async () => (await nats.monitor('subsz?subs=1&test=math')).subscriptions_list.length - 1;
  const seen = new Set();
  const counter = setInterval(async () => seen.add(await listeners()), 100);
  await topJson(nats.url);
  clearInterval(counter);
  expect([...seen]).toEqual([0]);

  await eventually(async () => {
    const { services, jobClasses } = await topJson(`${nats.url}&listen=1`);
    return (
      near(services[0].errorsPerSec, 10) && near(services[0].jobsPerSec, 40) && near(jobClasses[0].meanMs, 120, 0.2)
    );
  });
  expect(new Set(caller.stdout.split('\n').slice(1, -1))).toEqual(new Set(['ok', 'Error']));
});

test('errors are unknown, not zero, when replies are not JSON or too many requests await one', async () => {
  const { nats } = await startFleet();
  const { socket } = await subscribe(nats.port, 'flood queue.flood');
  await subscribe(nats.port, 'packed queue.packed');
  const session = await Session.open({ ...defaultSettings, sources: [`${nats.url}&listen=1`] });
  onTestFinished(() => session.close());
  const errors = () => session.fleet.snapshot.services.map(({ metrics }) => metrics.errorsPerSec);
  await eventually(() => String(errors()) === '0,0');
  socket.write('PUB packed _INBOX.p 1\r\n?\r\nPUB _INBOX.p 1\r\n!\r\n');
  await eventually(() => errors()[0] === 0 && errors()[1] === null);
  socket.write(Array.from({ length: 110_000 }, (_, at) => `PUB flood _INBOX.${at} 2\r\n{}\r\n`).join(''));
  await eventually(() => errors()[0] === null);
});

test('instances are counted over several pages while other clients leave', async () => {
  const { nats } = await startFleet();
  const clients = async (count, words) => {
    const all = [];
    while (all.length < count)
      all.push(...(await Promise.all(Array.from({ length: 100 }, () => subscribe(nats.port, words)))));
    return all;
  };
  const leaving = await clients(600, 'other');
  await clients(1200, 'math queue.math');
  const closer = setInterval(() => leaving.pop()?.socket.destroy(), 3);
  const { services } = await topJson(nats.url);
  clearInterval(closer);
  expect(services).toMatchObject([{ name: 'math', workers: 1200 }]);
});

test('in a cluster, every monitor port that is listed is counted, and a missing one is pointed out', async () => {
  const route = `nats://127.0.0.1:${await freePort()}`;
  const first = await startNats(['--cluster_name', 'c', '--cluster', route]);
  const second = await startNats([
    '--cluster_name',
    'c',
    '--cluster',
    `nats://127.0.0.1:${await freePort()}`,
    '--routes',
    route,
  ]);
  await Promise.all([startHemera(first), startHemera(second)]);
  await eventually(async () =>
    (await topJson(first.url)).sources[0].notices[0].includes("1 of the cluster's 2 servers"),
  );
  const { services, sources } = await topJson(`${first.url},${second.monitorPort}`);
  expect([services[0].workers, sources[0].notices]).toEqual([2, []]);
});

test('a password or token is used, and a wrong one gives one line that does not hold it', async () => {
  const withUser = await startNats(['--user', 'ops', '--pass', 's3cret/#']);
  const withToken = await startNats(['--auth', 't0ken']);
  const as = ({ url }, credentials) => url.replace('//', `//${credentials}@`);
  expect((await topJson(as(withUser, 'ops:s3cret/#'), as(withToken, 't0ken'))).sources).toMatchObject([
    { state: 'connected' },
    { state: 'connected' },
  ]);
  const line = await failure(as(withUser, 'ops:hunter2'));
  expect([line.includes('wrong user, password or token'), line.includes('hunter2')]).toEqual([true, false]);
  expect(await failure(withUser.url)).toContain('needs a user and password');
});

test('a user who may neither publish nor listen still sees the instances', async () => {
  const config = join(tempDir(), 'nats.conf');
  const viewer = '{user: viewer, password: v, permissions: {publish: {deny: ">"}, subscribe: {deny: ">"}}}';
  writeFileSync(config, `no_auth_user: app\nauthorization {users: [{user: app, password: a}, ${viewer}]}\n`);
  const { nats, add } = await startFleet(['-c', config]);
  await add({ fixture: 'controlplane', controlplane: 'math', stats: true });
  const { services, sources } = await topJson(`${nats.url.replace('//', '//viewer:v@')}&listen=1`);
  expect(services).toMatchObject([{ workers: 1, jobsPerSec: 0, errorsPerSec: null }]);
  expect(sources[0].notices).toEqual([expect.stringMatching(/Listening failed: Permissions Violation/)]);
});

test('a certificate is verified', async () => {
  const { ca, cert, key } = await makeCertificate();
  const { url } = await startNats(['--tls', '--tlscert', cert, '--tlskey', key]);
  expect(await failure(url)).toMatch(/self.signed certificate/);
  expect((await topJson(url, '--ca', ca)).sources[0].state).toBe('connected');
  expect((await topJson(url, '--insecure')).sources[0].state).toBe('connected');
});

test('a closed monitor port, or the wrong kind of server on either port, gives one clear line', async () => {
  const [nats, redis, beanstalkd, closed] = [
    await startNats(),
    await startRedis(),
    await startBeanstalkd(),
    await freePort(),
  ];
  const at = (port, monitor) => failure(`nats://127.0.0.1:${port}?monitor=${monitor}`);
  expect(await at(nats.port, closed)).toContain(
    `monitor port 127.0.0.1:${closed}: connection refused; start nats-server with -m`,
  );
  expect(await at(nats.port, nats.port)).toContain('does not speak HTTP');
  expect(await at(nats.port, beanstalkd.port)).toContain('does not speak HTTP');
  expect(await at(nats.port, redis.port)).toContain('the port that nats-server has as -m');
  expect(await at(closed, nats.monitorPort)).toContain('connection refused');
  expect(await at(redis.port, nats.monitorPort)).toMatch(/is it NATS\?/);
  expect(await at(nats.monitorPort, nats.monitorPort)).toMatch(/is it NATS\?/);
  const other = await startNats();
  expect(await at(nats.port, other.monitorPort)).toContain('belongs to another NATS server');
});

test('a monitor port with TLS is read once its certificate is trusted', async () => {
  const { ca, cert, key } = await makeCertificate();
  const [port, monitorPort] = [await freePort(), await freePort()];
  const args = ['-a', '127.0.0.1', '-p', port, '-ms', monitorPort, '--tls', '--tlscert', cert, '--tlskey', key];
  await startServer('nats-server', args.map(String), port);
  const url = `nats://127.0.0.1:${port}?monitor=https://127.0.0.1:${monitorPort}`;
  expect(await failure(url)).toMatch(/certificate/);
  const { sources } = await topJson(url, '--ca', ca, '--window', '0');
  expect(sources).toMatchObject([{ state: 'connected' }]);
  expect((await topJson(url, '--insecure', '--window', '0')).sources).toMatchObject([{ state: 'connected' }]);
});
