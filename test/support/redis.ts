import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { eventually, freePort, onCleanup, startServer, tempDir } from './processes.ts';
import { makeCertificate, startRedis } from './servers.ts';

/** A client for setting up and checking, which outlives restarts of the server. */
export function redisClient(server, options = {}) {
  const client = new Redis({ host: '127.0.0.1', port: server.port, protocol: 2, retryStrategy: () => 100, ...options });
  client.on('error', () => {});
  onCleanup(() => client.disconnect());
  return client;
}

/** How many writes the server has taken. */
export async function changeCount(client) {
  return Number(/rdb_changes_since_last_save:(\d+)/.exec(await client.info('persistence'))[1]);
}

/** Serves TLS on `tlsUrl`, beside the plain `url`, and also on 127.0.0.2, which its certificate does not name. */
export async function startTlsRedis({ clientCertificate = false, certificate: given = null, args = [] } = {}) {
  const [certificate, tlsPort] = await Promise.all([given ?? makeCertificate(), freePort()]);
  const server = await startRedis([
    ...['--tls-port', tlsPort, '--tls-cert-file', certificate.cert, '--tls-key-file', certificate.key],
    ...['--tls-ca-cert-file', certificate.ca, '--tls-auth-clients', clientCertificate ? 'yes' : 'no'],
    ...['--bind', '127.0.0.1', '127.0.0.2', ...args],
  ]);
  return Object.assign(server, { certificate, tlsPort, tlsUrl: `rediss://127.0.0.1:${tlsPort}` });
}

/** One Sentinel that knows `master` as "jobs". `config` holds more lines of sentinel.conf. */
export async function startSentinel(master, config = '') {
  const port = await freePort();
  const dir = tempDir();
  const file = join(dir, 'sentinel.conf');
  const watch = `sentinel monitor jobs ${master.host ?? '127.0.0.1'} ${master.port} 1\nsentinel down-after-milliseconds jobs 1000`;
  writeFileSync(file, `port ${port}\nbind 127.0.0.1\ndir ${dir}\n${watch}\n${config}\n`);
  const server = await startServer('redis-server', [file, '--sentinel'], port);
  return Object.assign(server, { url: `redis+sentinel://127.0.0.1:${port}/jobs` });
}

/** A cluster of two masters. `startNode` takes a node's arguments. */
export async function startCluster({ password, startNode = startRedis } = {}) {
  const nodes = [];
  for (const [first, last] of [
    [0, 8191],
    [8192, 16_383],
  ]) {
    const busPort = await freePort();
    const auth = password ? ['--requirepass', password] : [];
    const server = await startNode(['--cluster-enabled', 'yes', '--cluster-port', busPort, ...auth]);
    const client = redisClient(server, { password });
    await client.call('cluster', 'addslotsrange', first, last);
    if (nodes[0]) await nodes[0].client.call('cluster', 'meet', '127.0.0.1', server.tlsPort ?? server.port, busPort);
    nodes.push(Object.assign(server, { client }));
  }
  for (const { client } of nodes) await eventually(async () => (await client.cluster('INFO')).includes('state:ok'));
  const client = new Redis.Cluster([{ host: '127.0.0.1', port: nodes[0].port }], {
    redisOptions: { protocol: 2, password },
  });
  client.on('error', () => {});
  onCleanup(() => client.disconnect());
  return { nodes, client, url: `redis+cluster://${password ? `:${password}@` : ''}127.0.0.1:${nodes[0].port}` };
}

/** Adds `count` string keys, named by the Lua expression `name` of `n`. */
export function addKeys(client, count, name = "'cache:' .. n") {
  return client.eval(`for n = 1, ${count} do redis.call('SET', ${name}, 1) end`, 0);
}

/** A relay that words the refusals of a server as a provider might. */
export async function startRewordingRelay(server, wording) {
  const relay = createServer((client) => {
    const upstream = connect(server.port, '127.0.0.1');
    for (const socket of [client, upstream]) socket.on('error', () => {});
    client.pipe(upstream);
    upstream.on('data', (data) => {
      client.write(data.toString('latin1').replace(/^-ERR unknown command.*$/gm, `-${wording}`), 'latin1');
    });
  }).listen(0, '127.0.0.1');
  await once(relay, 'listening');
  onCleanup(() => relay.close());
  return `redis://127.0.0.1:${relay.address().port}`;
}
