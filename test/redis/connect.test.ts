import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { SourceError, UsageError } from '../../src/errors.ts';
import { parseAddress } from '../../src/transports/address.ts';
import { connectRedis } from '../../src/transports/redis/connect.ts';
import { parseRedisTarget } from '../../src/transports/redis/target.ts';
import { sameRedisDatabase } from '../../src/transports/redis/url.ts';
import { eventually, freePort, onCleanup, tempDir } from '../support/processes.ts';
import { redisClient, startCluster, startSentinel, startTlsRedis } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

const target = (url, tls = {}) => parseRedisTarget(parseAddress(url), tls);

async function connect(url, tls = {}, signal = AbortSignal.timeout(20_000)) {
  const client = await connectRedis(target(url, tls), signal);
  onCleanup(() => client.disconnect());
  return client;
}

async function failure(url, tls = {}) {
  const error = await connect(url, tls).then(
    () => expect.unreachable(`${url} connected`),
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(SourceError);
  expect(error.message).not.toMatch(/s3cret|\n/);
  return error.message;
}

describe('URLs', () => {
  test.each([
    ['redis://', { servers: [{ host: 'localhost', port: 6379 }], db: 0 }],
    ['redis://h/3/', { db: 3 }],
    ['redis:///run/redis.sock?db=2', { servers: [{ path: '/run/redis.sock' }], db: 2 }],
    ['redis+sentinel://a,b:1/jobs/4', { master: 'jobs', db: 4, servers: [{ port: 26_379 }, { port: 1 }] }],
    ['redis+sentinel://a/4?master=7', { master: '7', db: 4 }],
    ['redis://h?family=0&socket_timeout=5&maxRetriesPerRequest=3&health_check_interval=30&protocol=3', { db: 0 }],
    ['valkey://h/2?family=6', { db: 2, family: 6, tls: null }],
    ['valkeys://h?ssl_cert_reqs=CERT_NONE', { tls: { insecure: true } }],
    ['rediss://h?ssl_cert_reqs=required&ssl_check_hostname=false', { tls: { insecure: false, anyName: true } }],
    ['rediss://h/1#insecure', { db: 1, tls: { insecure: true } }],
    ['redis://h?ssl=true&password=p&username=u&keyPrefix=a:', { tls: {}, password: 'p', username: 'u', prefix: 'a:' }],
    ['tls://h:1?database=3&ssl[verify_peer]=0', { db: 3, tls: { insecure: true } }],
    ['redis+socket:///run/r.sock?virtual_host=4', { servers: [{ path: '/run/r.sock' }], db: 4 }],
    ['redis://a:1?addr=b:2&addr=[::1]:3', { mode: 'cluster', servers: [{ port: 1 }, { host: 'b' }, { host: '::1' }] }],
    ['redis://a:1/2?master_name=jobs', { mode: 'sentinel', master: 'jobs', db: 2 }],
  ])('%s', (url, expected) => expect(target(url)).toMatchObject(expected));

  test.each([
    ['redis://h/2', 'valkeys://u:p@H.:6379?db=02&prefix=a', true],
    ['redis://', 'redis://127.0.0.1:6379/0/', true],
    ['redis:///run//r.sock?db=1', 'unix:///run/./r.sock?database=1', true],
    ['redis+sentinel://a,b/jobs/1', 'redis+sentinel://b:26379?db=1', true],
    ['redis+cluster://a,b', 'redis://b', true],
    ['redis://h/2', 'redis://h/2?db=3', false],
    ['redis:///run/r.sock', 'redis:///run/r.sock?db=1', false],
    ['redis+sentinel://a/jobs', 'redis+sentinel://a/cache', false],
  ])('whether %s and %s are one database', (first, second, expected) => {
    expect(sameRedisDatabase(parseAddress(first), parseAddress(second))).toBe(expected);
  });

  test.each([
    ['redis://h/jobs', /must be a number/],
    ['redis://a,b', /several hosts/],
    ['redis+cluster://a/1', /only database 0/],
    ['redis://h?prefx=a', /did you mean prefix/],
    ['redis://h?prefix=', /is empty/],
  ])('%s is refused', (url, message) => {
    expect(() => target(url)).toThrow(UsageError);
    expect(() => target(url)).toThrow(message);
  });
});

test('passwords, ACL users, databases and sockets', async () => {
  const socket = join(tempDir(), 'redis.sock');
  const server = await startRedis(['--requirepass', 's3cret/@', '--unixsocket', socket]);
  const admin = redisClient(server, { password: 's3cret/@', db: 2 });
  await admin.set('where', 'two');
  await admin.acl('SETUSER', 'viewer', 'on', '>s3cret', '~*', '+@read', '+select');
  const at = `127.0.0.1:${server.port}`;
  for (const url of [
    `redis://:s3cret%2F%40@${at}/2`,
    `redis://viewer:s3cret@${at}/2`,
    `redis://s3cret%2F%40@${at}/2`,
    `redis://${at}?db=2&username=viewer&password=s3cret`,
    `redis://viewer:s3cret@${socket}?db=2`,
  ]) {
    expect(await (await connect(url)).get('where')).toBe('two');
  }
  expect(await failure(`redis://${at}`)).toMatch(/needs a password/);
  expect(await failure(`redis://viewer:s3cret2@${at}`)).toBe('wrong user name or password');
  expect(await failure(`redis://viewer:s3cret@${at}/99`)).toMatch(/cannot use database 99/);
});

test('a server that has no password, or no AUTH command', async () => {
  const open = await startRedis();
  expect(await (await connect(`redis://:s3cret@127.0.0.1:${open.port}`)).ping()).toBe('PONG');
  const renamed = await startRedis(['--rename-command', 'AUTH', '']);
  expect(await failure(`redis://:s3cret@127.0.0.1:${renamed.port}`)).toMatch(/unknown command/);
});

test('the wrong kind of server is named', async () => {
  const web = createServer().listen(0, '127.0.0.1');
  await once(web, 'listening');
  onCleanup(() => web.close());
  const redis = await startRedis();
  expect(await failure(`redis://127.0.0.1:${web.address().port}`)).toMatch(/is not Redis/);
  expect(await failure(`redis://127.0.0.1:${await freePort()}`)).toMatch(/connection refused/);
  expect(await failure(`redis+sentinel://127.0.0.1:${redis.port}/jobs`)).toMatch(/no Sentinel/);
  expect(await failure(`redis+cluster://127.0.0.1:${redis.port}`)).toMatch(/in no cluster/);
  expect(await failure(`rediss://127.0.0.1:${redis.port}`)).toMatch(/if the server has no TLS/);
});

test('TLS is verified, with a private authority and a client certificate', async () => {
  const server = await startTlsRedis({ clientCertificate: true });
  const [ca, key] = [server.certificate.ca, server.certificate.key].map((file) => readFileSync(file, 'utf8'));
  expect(await (await connect(server.tlsUrl, { ca, cert: ca, key })).ping()).toBe('PONG');
  expect(await failure(server.tlsUrl)).toMatch(/not trusted.*--ca/);
  expect(await failure(server.tlsUrl, { ca })).toMatch(/client certificate/);
  expect(await failure(`redis://127.0.0.1:${server.tlsPort}`)).toMatch(/rediss:\/\//);
});

test('Sentinel finds the master, whichever password it has itself', async () => {
  const master = await startRedis(['--requirepass', 's3cret']);
  await redisClient(master, { password: 's3cret' }).set('where', 'master');
  const config = 'sentinel auth-pass jobs s3cret\n';
  const [open, same, other] = await Promise.all(
    ['', 'requirepass s3cret', 'requirepass s3cret2'].map((line) => startSentinel(master, config + line)),
  );
  const base = 'redis+sentinel://:s3cret@127.0.0.1';
  for (const url of [
    `${base}:${await freePort()},127.0.0.1:${open.port}/jobs/0`,
    `${base}:${same.port}`,
    `${base}:${other.port}/jobs?sentinelPassword=s3cret2`,
  ]) {
    expect(await (await connect(url)).get('where')).toBe('master');
  }
  expect(await failure(`${base}:${open.port}/jbos`)).toBe('no master is named "jbos"; the Sentinel watches jobs');
  expect(await failure(`redis://127.0.0.1:${open.port}`)).toMatch(/redis\+sentinel:/);
});

test('a cluster is read on every master, and ends with the loss of one', async () => {
  const cluster = await startCluster({ password: 's3cret' });
  await Promise.all(['a', 'b'].map((key) => cluster.client.set(key, key)));
  const client = await connect(cluster.url);
  expect(await Promise.all([client.get('a'), client.get('b')])).toEqual(['a', 'b']);
  expect(await (await connect(cluster.url.replace('+cluster', ''))).get('b')).toBe('b');
  expect(await failure(cluster.url.replace('s3cret', 's3cret2'))).toBe('wrong user name or password');
  await cluster.nodes[1].kill();
  await eventually(() => client.status === 'end');
});

test('giving up on a frozen server leaves no socket open', async () => {
  const server = await startRedis();
  server.signal('SIGSTOP');
  await expect(connect(server.url, {}, AbortSignal.timeout(300))).rejects.toThrow();
  server.signal('SIGCONT');
  const admin = redisClient(server);
  await eventually(async () => (await admin.info('clients')).includes('connected_clients:1\r'));
});
