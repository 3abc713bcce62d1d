import { mkdirSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { explainSettings } from '../../src/config/resolve.ts';
import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { fillBullQueue } from '../support/bullmq.ts';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { startHemera, startNats } from '../support/hemera.ts';
import { eventually, freePort, tempDir } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { redisClient, startCluster, startSentinel, startTlsRedis } from '../support/redis.ts';
import { makeCertificate, startMosquitto, startRedis } from '../support/servers.ts';
import { startSshd } from '../support/sshd.ts';
import { watch } from '../support/supervisord.ts';
import { openHivetop } from '../support/terminal.ts';

let sshd;

beforeAll(async () => {
  sshd = await startSshd();
});

/** Reads through the server, which must have been asked for each of `ports`. */
async function top(args, ...ports) {
  const fleet = await topJson(...args, '--ssh', sshd.host);
  expect(sshd.forwardedPorts()).toEqual(expect.arrayContaining(ports));
  return fleet;
}

async function addJobs(client, queue, count) {
  await client.sadd('queues', queue);
  await client.rpush(
    `queue:${queue}`,
    Array(count).fill(JSON.stringify({ class: 'Mail', jid: 'a1', args: [], queue })),
  );
}

const queued = ({ queues }) => queues.map(({ name, waiting }) => [name, waiting]).sort();

describe('Redis', () => {
  test('on a port and on a socket', async () => {
    const socket = join(tempDir(), "it's: [a] $ocket");
    const redis = await startRedis(['--unixsocket', socket]);
    await addJobs(redisClient(redis), 'mail', 3);
    expect(queued(await top([redis.url], redis.port))).toEqual([['mail', 3]]);
    expect(queued(await top([`redis://${socket}`]))).toEqual([['mail', 3]]);
  });

  test('the master that a Sentinel announces', async () => {
    const master = await startRedis();
    const sentinel = await startSentinel(master);
    await addJobs(redisClient(master), 'mail', 2);
    expect(queued(await top([sentinel.url], sentinel.port, master.port))).toEqual([['mail', 2]]);
  });

  test('every node of a cluster', async () => {
    const { nodes, client, url } = await startCluster();
    for (const name of ['{mail}', '{video}']) {
      await client.hset(`bull:${name}:meta`, 'version', 'bullmq:5.0.0');
      await client.rpush(`bull:${name}:wait`, 1);
    }
    expect((await top([url], ...nodes.map(({ port }) => port))).queues).toHaveLength(2);
  });

  test("TLS checks the server's own name", async () => {
    const { tlsUrl, tlsPort, certificate } = await startTlsRedis();
    const trust = ['--ca', certificate.ca];
    expect((await top([tlsUrl, ...trust], tlsPort)).sources).toMatchObject([{ state: 'connected' }]);
    const other = await hivetop(['top', '--json', `rediss://127.0.0.2:${tlsPort}?ssh=${sshd.host}`, ...trust]);
    expect([other.code, other.stderr]).toEqual([3, expect.stringMatching(/127\.0\.0\.2 is not in the cert/)]);
  });

  test('deleted jobs are restored through the host that they came through', async () => {
    const redis = await startRedis();
    await fillBullQueue(redisClient(redis), 'mail', { failed: 2 });
    const url = `${redis.url}?ssh=${userInfo().username}@${sshd.host}`;
    const deleted = await hivetop([
      'queue',
      'delete',
      url,
      '--queue',
      'mail',
      '--state',
      'failed',
      '--all',
      '--yes',
      '--json',
    ]);
    const logins = sshd.logins();
    const restored = await hivetop(['queue', 'restore', '--file', jsonLines(deleted.stdout).at(-1).backup, '--yes']);
    expect([restored.code, sshd.logins() - logins], restored.stderr).toEqual([0, 1]);
    expect(await redisClient(redis).zcard('bull:mail:failed')).toBe(2);
  });
});

test('MQTT: plain, with TLS and over WebSockets', async () => {
  const { ca, cert, key } = await makeCertificate();
  const ports = { mqtts: await freePort(), ws: await freePort(), wss: await freePort() };
  const [secure, sockets] = [`certfile ${cert}\nkeyfile ${key}`, 'protocol websockets\nsocket_domain ipv4'];
  const broker = await startMosquitto(
    `allow_anonymous true\nlistener ${ports.mqtts} 127.0.0.1\n${secure}\nlistener ${ports.ws} 127.0.0.1\n${sockets}\nlistener ${ports.wss} 127.0.0.1\n${sockets}\n${secure}`,
  );
  startHivetop(['run', '--to', broker.url, '--name', 'mail', '--', 'sleep', '600']);
  for (const [scheme, port] of Object.entries({ mqtt: broker.port, ...ports })) {
    await eventually(async () => (await top([`${scheme}://127.0.0.1:${port}`, '--ca', ca], port)).workers.length === 1);
  }
  const untrusted = await hivetop(['top', '--json', `wss://127.0.0.1:${ports.wss}?ssh=${sshd.host}`]);
  expect([untrusted.code, untrusted.stderr]).toEqual([3, expect.stringContaining('not trusted')]);
});

test('NATS and its monitor port, where no pid is looked up here', async () => {
  const nats = await startNats();
  await startHemera(nats);
  const { workers } = await top([nats.url], nats.port, nats.monitorPort);
  expect(workers).toMatchObject([{ service: 'math', pid: null }]);
  const wrong = await hivetop([
    'top',
    '--json',
    `nats://127.0.0.1:${nats.port}?monitor=${await freePort()}&ssh=${sshd.host}`,
  ]);
  expect(wrong.stderr).toMatch(/monitor port 127.0.0.1:\d+: ssh: connect failed: Connection refused/);
});

test('NATS with TLS', async () => {
  const { ca, cert, key } = await makeCertificate();
  const nats = await startNats(['--tls', '--tlscert', cert, '--tlskey', key]);
  expect((await top([nats.url, '--ca', ca], nats.port)).sources).toMatchObject([{ state: 'connected' }]);
});

test('Beanstalkd', async () => {
  const server = await startBeanstalkd();
  const client = await connectBeanstalkd(server.port);
  await client.send('put 0 0 60 2\r\nhi');
  expect(queued(await top([server.url], server.port))).toEqual([['default', 1]]);
});

describe('several hosts', () => {
  test('a server that they share is read once, through whichever is up', async () => {
    const redis = await startRedis();
    await addJobs(redisClient(redis), 'mail', 4);
    const proxies = [await startProxy(sshd.port), await startProxy(sshd.port)];
    const hosts = proxies.map(({ port }) => sshd.alias({ Port: port }));
    // A name that only the far resolver takes for loopback.
    const { settings } = await explainSettings([`redis://127.1:${redis.port}`], { ssh: hosts });
    const snapshot = await watch(settings.sources);
    await eventually(() => snapshot().queues.length > 0);
    expect(queued(snapshot())).toEqual([['mail', 4]]);

    proxies[0].mode = 'refuse';
    proxies[0].dropConnections();
    await addJobs(redisClient(redis), 'mail', 1);
    await eventually(() => snapshot().queues[0].waiting === 5 && snapshot().sources[0].notices.length > 0);
    expect(snapshot().sources).toMatchObject([
      { state: 'connected', notices: [expect.stringMatching(`^${hosts[0]} is left out: ssh: `)] },
    ]);
    proxies[0].mode = 'pass';
    await eventually(() => snapshot().sources[0].notices.length === 0);
  });

  test('a switch on the screen leaves --ssh and --dotenv behind', async () => {
    const [first, second, folder] = [await startRedis(), await startRedis(), tempDir()];
    await Promise.all([addJobs(redisClient(first), 'mail', 1), addJobs(redisClient(second), 'video', 1)]);
    writeFileSync(join(folder, '.env'), `REDIS_URL=${first.url}`);
    writeFileSync(join(folder, 'config.json'), JSON.stringify({ contexts: { staging: { sources: second.url } } }));
    const terminal = openHivetop(['--dotenv', '.env', '--ssh', sshd.host], {
      cwd: folder,
      env: { HIVETOP_CONFIG: 'config.json' },
    });
    await terminal.waitFor('mail');
    await terminal.press('c', 'enter');
    expect(await terminal.waitFor('video')).not.toContain('mail');
    expect([first.port, second.port].map((port) => sshd.forwardedPorts().includes(port))).toEqual([true, false]);
  });

  test('one URL through two hosts is two sources, and a context guards its server however it is reached', async () => {
    const [redis, other, folder] = [await startRedis(), sshd.alias(), tempDir()];
    await addJobs(redisClient(redis), 'mail', 1);
    const names = [sshd.host, other].map((host) => `${redis.url}?ssh=${host}`);
    mkdirSync(join(folder, 'hivetop'));
    const contexts = {
      prod: { sources: redis.url, ssh: [sshd.host, other], readOnly: true },
      urls: { sources: names },
    };
    writeFileSync(join(folder, 'hivetop/config.json'), JSON.stringify({ contexts }));
    const run = (...args) => hivetop(args, { env: { XDG_CONFIG_HOME: folder } });
    for (const args of [
      names,
      [redis.url, '--ssh', sshd.host, '--ssh', other],
      ['--context', 'prod'],
      ['--context', 'urls'],
    ]) {
      const { stdout } = await run('top', '--json', ...args);
      expect(JSON.parse(stdout).sources.map(({ name }) => name)).toEqual(names);
    }
    const write = await run('queue', 'delete', names[1], '--queue', 'mail', '--state', 'waiting', '--all', '--yes');
    expect([write.code, write.stderr]).toEqual([2, expect.stringContaining('read-only')]);
  });
});
