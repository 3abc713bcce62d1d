import { describe, test } from 'vitest';
import { database, watch } from '../sidekiq/fixtures.ts';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually, freePort } from '../support/processes.ts';
import { addKeys, changeCount, redisClient, startRewordingRelay, startTlsRedis } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { failedJob, jobPayload, keepBeating, writeHeartbeat } from '../support/sidekiq.ts';

const without = (...commands) => commands.flatMap((command) => ['--rename-command', command, '']);
const addBullQueue = (client, base) => client.hset(`${base}:meta`, 'version', 'bullmq:5.0.0');
const queueNames = async (url, ...flags) =>
  (await topJson(url, '--window', '0', ...flags)).queues.map(({ name }) => name).sort();

describe.concurrent('Redis as teams run it', { timeout: 90_000 }, () => {
  test('a certificate that nobody vouches for needs --insecure, or a URL that says so', async ({ expect }) => {
    const server = await startTlsRedis();
    await redisClient(server).sadd('queues', 'mail');
    const url = `rediss://127.0.0.2:${server.tlsPort}`;
    expect(await hivetop(['top', '--json', url])).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('--insecure'),
    });
    expect(await queueNames(url, '--insecure')).toEqual(['mail']);
    expect(await queueNames(`${url.replace('rediss', 'valkeys')}?ssl_cert_reqs=none&family=0`)).toEqual(['mail']);
    expect(await queueNames(`${url}?ssl_check_hostname=false&ssl_ca_certs=${server.certificate.ca}`)).toEqual(['mail']);
    expect((await hivetop(['top', '--json', `${url}?ssl_check_hostname=false`])).code).toBe(3);
  });

  test.for([[[]], [['INFO']]])(
    'an empty database names the one that holds keys, without %s',
    async ([refused], { expect }) => {
      const server = await startRedis(without(...refused));
      await redisClient(server, { db: 1, enableReadyCheck: false }).sadd('queues', 'mail');
      const { stdout, stderr } = await hivetop(['top', '--json', server.url]);
      expect([JSON.parse(stdout).queues, stderr]).toEqual([[], expect.stringMatching(/database 1 holds 1 key\b/)]);
    },
  );

  test.for([[[]], [['INFO']], [['INFO', 'HELLO', 'CLUSTER']]])(
    'one endpoint with hash slots, without %s',
    async ([refused], { expect }) => {
      const { url, client } = await database(['--cluster-enabled', 'yes', '--cluster-port', await freePort()]);
      await client.call('cluster', 'addslotsrange', 0, 16_383);
      await eventually(async () => (await client.cluster('INFO')).includes('state:ok'));
      for (const name of ['{mail}', '{video}']) await addBullQueue(client, `bull:${name}`);
      await writeHeartbeat(client, 1);
      await client.acl('SETUSER', 'default', ...refused.map((command) => `-${command}`));
      expect((await topJson(url)).queues.map(({ name, waiting }) => [name, waiting]).sort()).toEqual([
        ['default', 0],
        ['{mail}', 0],
        ['{video}', 0],
      ]);
    },
  );

  test.for(['ERR Command is not available', 'UNSUPPORTED on this plan'])(
    'commands refused with "%s" cost no source',
    async (wording, { expect }) => {
      const server = await startRedis(without('CLIENT', 'TIME', 'INFO', 'HELLO', 'SCAN', 'DBSIZE'));
      const client = redisClient(server, { enableReadyCheck: false });
      await Promise.all([writeHeartbeat(client, 1), addBullQueue(client, 'bull:mail')]);
      const url = await startRewordingRelay(server, wording);
      const { workers, sources } = await topJson(url, '--window', '0');
      expect([workers.length, sources[0].notices.join()]).toEqual([1, expect.stringMatching(/Cannot search.*queues=/)]);
      expect(await queueNames(`${url}?queues=mail,absent`)).toEqual(['default', 'mail']);
    },
  );

  test('queues are found beside more look-alike keys than are kept', async ({ expect }) => {
    const { url, client } = await database();
    await addKeys(client, 70_000, "'cache:' .. n .. ':meta'");
    const names = Array.from({ length: 10 }, (_, at) => `q${at}`);
    for (const name of names) await addBullQueue(client, `shop:${name}`);
    expect(await queueNames(`${url}?prefix=shop`)).toEqual(names);
  });

  test('a writable replica takes no write, and is stale once it has lost its master', async ({
    expect,
    onTestFinished,
  }) => {
    const master = await database(['--repl-diskless-sync-delay', 0]);
    const replica = await database(['--replicaof', '127.0.0.1', master.server.port, '--replica-read-only', 'no']);
    await master.client.zadd('dead', 1, failedJob('A', 'x'));
    await master.client.lpush('queue:default', JSON.stringify(jobPayload('A')));
    const stopBeating = await keepBeating(master.client, [{}, {}]);
    await eventually(async () => (await replica.client.scard('processes')) === 2);
    const writes = [
      ['restart', '--pid', '1000'],
      ['worker', 'quiet', '--pid', '1000'],
      ['worker', 'dump', '--pid', '1000'],
      ['queue', 'retry', '--queue', 'default', '--all'],
      ['queue', 'delete', '--queue', 'default', '--all'],
    ];
    for (const run of await Promise.all(writes.map((write) => hivetop([...write, replica.url, '--dry-run']))))
      expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining('replica') });

    const { fleet } = await watch(replica.url, { onTestFinished });
    expect(fleet().sources[0].state).toBe('connected');
    stopBeating();
    await master.server.kill();
    await eventually(() => fleet().sources[0].state === 'stale');
    expect([fleet().sources[0].error, fleet().workers.length]).toEqual([expect.stringContaining('lost its master'), 2]);
    const before = await changeCount(replica.client);
    expect((await hivetop(['check', replica.url])).code).not.toBe(0);
    expect(await changeCount(replica.client)).toBe(before);
  });
});
