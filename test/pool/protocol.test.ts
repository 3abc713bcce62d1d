import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decodeOrder, decodeStatus } from '../../src/protocols/pool/decode.ts';
import { decodeBatch, encodeBatches } from '../../src/protocols/pool/log-batch.ts';
import { LogRing } from '../../src/publish/log-ring.ts';
import { PoolObserver } from '../../src/systems/keepers/pool/observer.ts';
import { spread } from '../../src/systems/keepers/pool/scale.ts';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { changeCount, redisClient, startCluster } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { startPollers } from './support.ts';

const junk = fc.jsonValue({ stringUnit: 'binary', maxDepth: 2 });
const or = (sound) => fc.oneof({ arbitrary: sound, weight: 5 }, { arbitrary: junk, weight: 1 });
const name = or(fc.constantFrom('a', 'b', '\x1b[2Jc'));
const amount = or(fc.integer());
const entryOf = (message) => ({ time: 1, level: 7, service: 's', host: 'h', pool: 'p', pid: 2, message });

describe('messages', () => {
  test('any status is refused, or gives reports with clean text and sound figures', () => {
    const worker = fc.record({
      id: name,
      pid: amount,
      startedAt: amount,
      state: name,
      reason: name,
      jobsPerSec: amount,
      loadPercent: amount,
    });
    const keeping = fc.record({
      count: amount,
      signal: name,
      crashes: or(fc.array(fc.record({ at: amount, reason: name }))),
    });
    const service = fc.record({
      name,
      queues: or(fc.array(name)),
      workers: or(fc.array(or(worker))),
      keeping: or(keeping),
    });
    const message = fc.record({
      v: fc.constant(1),
      id: name,
      host: name,
      time: amount,
      services: or(fc.array(or(service))),
      notices: or(fc.array(name)),
    });
    fc.assert(
      fc.property(message, (fields) => {
        const status = decodeStatus(fields);
        const reports = new PoolObserver(null).observe(status ? [{ status, at: Date.now() }] : []);
        expect(JSON.stringify(reports)).not.toContain('\\u001b');
        for (const figure of reports
          .flatMap(({ workers }) => workers)
          .flatMap(({ metrics }) => Object.values(metrics))) {
          expect(figure === null || figure >= 0).toBe(true);
        }
      }),
    );
  });

  test('an order carries nothing but a service, and a worker, a holder or a count', () => {
    const action = or(fc.constantFrom('scale', 'replace', 'lease', 'run'));
    fc.assert(
      fc.property(
        fc.record({ action, service: name, worker: name, holder: name, count: amount, command: junk }),
        (fields) => {
          const order = decodeOrder(fields);
          if (order) expect(Object.keys(order).join()).toMatch(/^service,action,(worker|holder|count)$/);
          expect(order?.count ?? 0).toBeLessThanOrEqual(1000);
        },
      ),
    );
  });

  test('log batches keep every entry, in order and numbered', () => {
    const messages = fc.array(fc.tuple(fc.string(), fc.nat(2000)).map(([text, times]) => text.repeat(times)));
    fc.assert(
      fc.property(messages, (texts) => {
        const entries = texts.map(entryOf);
        const batches = encodeBatches('id', 5, entries).map((json) => decodeBatch(JSON.parse(json)));
        expect(batches.flatMap((batch) => batch.entries)).toEqual(entries);
        for (const { first, entries: own } of batches) expect(own[0]).toEqual(entries[first - 5]);
      }),
    );
    fc.assert(
      fc.property(fc.array(fc.array(junk)), (entries) => void expect(() => decodeBatch({ entries })).not.toThrow()),
    );
  });
});

test('a count is shared out with no pool moving the wrong way', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(20), { minLength: 1 }), fc.nat(100), (counts, total) => {
      const shares = spread(counts, total);
      const sum = (numbers) => numbers.reduce((a, b) => a + b);
      expect(sum(shares)).toBe(total);
      expect(sum(shares.map((share, at) => Math.abs(share - counts[at])))).toBe(Math.abs(total - sum(counts)));
    }),
  );
});

test('the log ring keeps the newest entries, by count and by size', () => {
  const ring = new LogRing();
  for (let number = 0; number < 60_000; number++) ring.add(entryOf(`${number}`));
  expect([ring.first, ring.slice(0, 1)[0].message, ring.newest(1)[0].message]).toEqual([10_000, '10000', '59999']);
  for (let number = 0; number < 200; number++) ring.add(entryOf('x'.repeat(64_000)));
  expect(ring.newest(1e6)).toHaveLength(125);
});

describe.concurrent('the Redis keys', () => {
  test('can be written by any program, and bad ones are counted', async ({ expect }) => {
    const server = await startRedis();
    const redis = redisClient(server);
    const workers = [{ pid: 4112, jobsPerSec: 3.5 }];
    const status = { v: 1, id: 'mine', host: 'app-1', time: Date.now(), services: [{ name: 'mailer', workers }] };
    const batch = { host: 'app-1', entries: [[Date.now(), 4, 'mailer', 4112, 'no such mailbox']] };
    await redis.set('{hivetop}:v1:pool:mine', JSON.stringify(status), 'EX', 15);
    await redis.set('{hivetop}:v1:pool:bad', 'not JSON', 'EX', 15);
    await redis.sadd('{hivetop}:v1:pools', 'mine', 'bad', 'dead');
    await redis.xadd('{hivetop}:v1:logs', '*', 'batch', JSON.stringify(batch));
    await redis.xadd('{hivetop}:v1:logs', '*', 'batch', '[]');
    const changes = await changeCount(redis);

    const [top, logs] = await Promise.all(['top', 'logs'].map((command) => hivetop([command, server.url, '--json'])));
    expect(JSON.parse(top.stdout).workers).toMatchObject([{ service: 'mailer', pid: 4112, cpuPercent: null }]);
    expect(top.stderr).toContain('1 pool status that is malformed');
    expect(jsonLines(logs.stdout)).toMatchObject([{ service: 'mailer', message: 'no such mailbox' }]);
    expect(logs.stderr).toContain('malformed');
    expect(await changeCount(redis)).toBe(changes);
  });

  test('carry commands that expire, and that cannot run a program', async ({ expect }) => {
    const server = await startRedis();
    const redis = redisClient(server);
    const pool = await startPollers(server.url, { count: 1 });
    const [id] = await redis.smembers('{hivetop}:v1:pools');
    const scale = { action: 'scale', service: pool.name, count: 3 };
    const commands = [
      { ...scale, id: 'old', expires: Date.now() - 1 },
      { ...scale, id: 'far', expires: Date.now() + 3_600_000 },
      { ...scale, id: 'run', expires: Date.now() + 9000, action: 'run', command: ['true'] },
    ];
    await redis.rpush(`{hivetop}:v1:commands:${id}`, 'not JSON', ...commands.map((command) => JSON.stringify(command)));
    const acks = await eventually(async () => {
      const { acks } = JSON.parse(await redis.get(`{hivetop}:v1:pool:${id}`));
      return acks.length === 3 && acks;
    });
    expect(acks.map(({ error }) => /expired|too far ahead|malformed/.exec(error)?.[0])).toEqual([
      'expired',
      'too far ahead',
      'malformed',
    ]);
    expect(pool.started()).toHaveLength(1);
  });

  test('show a frozen pool as stuck, refuse to act on it, and then let it vanish', async ({ expect }) => {
    const server = await startRedis();
    const pool = await startPollers(server.url, { count: 1, manner: 'graceful' });
    pool.signal('SIGSTOP');
    await eventually(async () => (await pool.top()).workers[0].state === 'stuck');
    const [top, restart] = await Promise.all([pool.top(), hivetop(['restart', ...pool.target, '-y', '--watch', '0'])]);
    expect(top.workers[0].jobsPerSec).toBeNull();
    expect(restart).toMatchObject({ code: 2, stderr: expect.stringContaining('stopped reporting') });
    await eventually(async () => (await topJson(server.url)).workers.length === 0);
    expect(await redisClient(server).keys('*')).toEqual(['{hivetop}:v1:logs']);
  });

  test('give log entries the right time when the clock of their pool is an hour off', async ({ expect }) => {
    const { url } = await startRedis();
    await startPollers(url, { count: 1, clockOffMs: -3_600_000 });
    const [{ time }] = jsonLines((await hivetop(['logs', url, '--json', '-n', '1'])).stdout);
    expect(Math.abs(Date.now() - Date.parse(time))).toBeLessThan(30_000);
  });

  test('work on a cluster, under a prefix', async ({ expect }) => {
    const { url } = await startCluster();
    const pool = await startPollers(`${url}?prefix=staging`, { count: 1, manner: 'graceful' });
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0'])).toMatchObject({ code: 0 });
    expect((await hivetop(['logs', `${url}?prefix=staging`, '-m', 'polling'])).stdout).toContain('polling b, c');
    expect((await topJson(url)).services).toEqual([]);
  });
});
