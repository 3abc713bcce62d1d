import { expect, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { freePort } from '../support/processes.ts';
import { redisClient, startCluster, startSentinel, startTlsRedis } from '../support/redis.ts';
import { makeCertificate } from '../support/servers.ts';
import { writeHeartbeat } from '../support/sidekiq.ts';

const flagsFor = ({ ca, cert, key }) => ['--ca', ca, '--cert', cert, '--key', key];

async function refusal(...args) {
  const { code, stderr } = await hivetop(['top', '--json', ...args]);
  expect(code).toBe(3);
  return stderr;
}

async function tlsSentinel(master, { ca, cert, key }) {
  const port = await freePort();
  const files = `tls-cert-file ${cert}\ntls-key-file ${key}\ntls-ca-cert-file ${ca}`;
  await startSentinel({ host: '127.0.0.2', port: master.tlsPort }, `tls-port ${port}\n${files}\ntls-replication yes`);
  return `rediss+sentinel://localhost:${port}/jobs`;
}

test('a private authority is trusted only when named, and only for the names in the certificate', async () => {
  const server = await startTlsRedis();
  const trust = ['--ca', server.certificate.ca];
  await writeHeartbeat(redisClient(server), 7);
  expect((await topJson(server.tlsUrl, ...trust)).workers).toHaveLength(1);
  expect(await refusal(server.tlsUrl)).toContain('--ca');
  expect(await refusal(`rediss://127.0.0.2:${server.tlsPort}`, ...trust)).toMatch(/does not match.*127\.0\.0\.2/);
});

test('a Sentinel may give the master by an address that the certificate does not name', async () => {
  const master = await startTlsRedis({ clientCertificate: true });
  const { certificate } = master;
  await writeHeartbeat(redisClient(master), 7);
  const url = await tlsSentinel(master, certificate);
  expect((await topJson(url, ...flagsFor(certificate))).workers).toHaveLength(1);
  expect(await refusal(url, '--ca', certificate.ca)).toContain('--cert');
  expect(await refusal(url)).toContain('--ca');

  const stranger = await startTlsRedis();
  expect(await refusal(await tlsSentinel(stranger, certificate), ...flagsFor(certificate))).toMatch(
    /the master at 127\.0\.0\.2:\d+: .*not trusted/,
  );
});

test('a cluster may give its nodes by addresses that the certificate does not name', async () => {
  const certificate = await makeCertificate();
  const tls = ['--tls-cluster', 'yes', '--cluster-announce-ip', '127.0.0.2'];
  const { client, nodes } = await startCluster({
    startNode: (args) => startTlsRedis({ certificate, clientCertificate: true, args: [...args, ...tls] }),
  });
  // The two tags fall on different masters.
  for (const [pid, prefix] of ['{a}:', '{b}:'].entries()) await writeHeartbeat(client, pid + 1, { prefix });
  const url = `rediss+cluster://localhost:${nodes[0].tlsPort}`;
  expect((await topJson(url, ...flagsFor(certificate))).workers).toHaveLength(2);
  expect(await refusal(url, '--ca', certificate.ca)).toContain('--cert');

  const { cert, key } = await makeCertificate();
  await nodes[1].client.config('SET', 'tls-cert-file', cert, 'tls-key-file', key);
  expect(await refusal(url, ...flagsFor(certificate))).toMatch(/node 127\.0\.0\.2:\d+: .*not trusted/);
});
