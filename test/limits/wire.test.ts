import { deflateSync } from 'node:zlib';
import mqtt from 'mqtt';
import { describe, test } from 'vitest';
import { jsonLines } from '../support/cli.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startMosquitto, startRedis } from '../support/servers.ts';
import { capped, mib, nested, startCapped } from './capped.ts';

const root = '{hivetop}:v1';

function statusOf(id, count, more = '') {
  const workers = Array.from({ length: count }, (_, at) => ({ pid: at + 1 }));
  const status = { v: 1, id, host: id, time: Date.now(), services: [{ name: id, workers }] };
  return `${JSON.stringify(status).slice(0, -1)}${more}}`;
}

async function redisWith(statuses) {
  const server = await startRedis();
  const redis = redisClient(server);
  await Promise.all(Object.entries(statuses).map(([id, text]) => redis.set(`${root}:pool:${id}`, text, 'EX', 600)));
  await redis.sadd(`${root}:pools`, Object.keys(statuses));
  return server.url;
}

/** On a loaded machine, reading this much can take longer than a source is given for its first answer. */
function top(url) {
  return eventually(async () => {
    const result = await capped(['top', '--json', url]);
    return !result.stderr.includes('no answer within') && result;
  }, 80_000);
}

describe('on Redis', () => {
  test('a status is read up to 16 MiB and 20,000 workers, and counted past that', async ({ expect }) => {
    const url = await redisWith({
      large: statusOf('large', 1).padEnd(16 * mib),
      deep: statusOf('deep', 1, `,"more":${nested(100_000)}`),
      many: statusOf('many', 20_000),
      larger: statusOf('larger', 1, ' '.repeat(16 * mib)),
      deeper: statusOf('deeper', 1, `,"more":${nested(8e6)}`),
      more: statusOf('more', 20_001),
      most: statusOf('most', 900_000),
    });
    const { code, stdout, stderr } = await top(url);
    expect([code, stderr]).toEqual([
      0,
      expect.stringContaining('Skipped 4 pool statuses that are malformed or too large'),
    ]);
    expect(JSON.parse(stdout).services.map(({ name, workers }) => [name, workers])).toEqual([
      ['deep', 1],
      ['large', 1],
      ['many', 20_000],
    ]);
  });

  test('10,000 pools are shown, and a notice says that there are more', async ({ expect }) => {
    const ids = Array.from({ length: 15_000 }, (_, at) => `p${at}`);
    const url = await redisWith(Object.fromEntries(ids.map((id) => [id, statusOf(id, 1)])));
    const { code, stdout, stderr } = await top(url);
    expect([code, stderr]).toEqual([0, expect.stringContaining('Only 10,000 pools are shown')]);
    expect(JSON.parse(stdout).workers).toHaveLength(10_000);
  });

  test('log batches that are too large or deep are counted, and a long message is cut', async ({ expect }) => {
    const server = await startRedis();
    const redis = redisClient(server);
    const batchOf = (message) => JSON.stringify({ entries: [[Date.now(), 7, 'mailer', 1, message]] });
    const batches = [batchOf('x'.repeat(15 * mib)), batchOf('x'.repeat(16 * mib)), `{"entries":${nested(8e6)}}`];
    for (const batch of batches) await redis.xadd(`${root}:logs`, '*', 'batch', batch);
    const { code, stdout, stderr } = await capped(['logs', '--json', server.url]);
    expect([code, stderr]).toEqual([0, expect.stringMatching(/^hivetop: skipped 2 items .* too large\n$/)]);
    expect(jsonLines(stdout).map(({ message }) => message.slice(65_535))).toEqual([
      'x… [15663104 more characters cut]',
    ]);
  });

  test('a search goes back 100,000 entries, and says so', async ({ expect }) => {
    const server = await startRedis();
    const redis = redisClient(server);
    for (let first = 0; first < 300_000; first += 1000) {
      const entries = Array.from({ length: 1000 }, (_, at) => [Date.now(), 7, 'mailer', 1, `entry ${first + at}`]);
      await redis.xadd(`${root}:logs`, '*', 'batch', JSON.stringify({ entries }));
    }
    const { stdout, stderr } = await capped(['logs', '--json', server.url, '-m', ' (199999|200000)$']);
    expect(jsonLines(stdout)).toMatchObject([{ message: 'entry 200000' }]);
    expect(stderr).toContain('only the last 100,000 entries');
  });
});

describe('on MQTT', () => {
  async function broker() {
    const { url } = await startMosquitto();
    const client = await mqtt.connectAsync(url, { protocolVersion: 5, reconnectPeriod: 0 });
    onCleanup(() => client.end(true));
    return { url, client, send: (topic, payload) => client.publishAsync(topic, payload) };
  }

  const entryOf = (message) => JSON.stringify({ params: { level: 7, service: 's', tstamp: 1, message } });

  test.for([
    ['past 64 MiB', () => entryOf('x').padEnd(64 * mib + 1)],
    ['nested 30 million deep', () => `{"params":${nested(30e6)}}`],
    ['with 20 million values', () => `{"params":[${'{},'.repeat(20e6)}0]}`],
  ])('a log message %s is counted, and the next one shown', async ([, make], { expect }) => {
    const { url, send } = await broker();
    const run = startCapped(['logs', url, '-f', '-n', '0']);
    await eventually(() => send('log/7/s', entryOf('before')).then(() => run.stdout.includes('before')));
    await send('log/7/s', make());
    await send('log/7/s', entryOf('after'));
    await eventually(() => run.stdout.includes('after'));
    expect(run.stderr).toContain('1 malformed log message skipped');
    await run.kill();
  });

  test('a log message of 64 MiB is cut', async ({ expect }) => {
    const { url, send } = await broker();
    const run = startCapped(['logs', url, '-f', '-n', '0']);
    await eventually(() => send('log/7/s', entryOf('before')).then(() => run.stdout.includes('before')));
    const length = 64 * mib - entryOf('').length;
    await send('log/7/s', entryOf('x'.repeat(length)));
    await eventually(() => run.stdout.endsWith('cut]\n'));
    expect(run.stdout.slice(-50)).toContain(`x… [${length - 65_536} more characters cut]`);
    await run.kill();
  });

  test('a history of which the broker dropped a part is asked for again', async ({ expect }) => {
    const { url, client, send } = await broker();
    const topics = 'msg/backend/hivetop/v1';
    let asked = 0;
    client.on('message', (topic, _, { properties }) => {
      if (topic.endsWith('hello')) return send(`${topics}/pool/a`, statusOf('a', 1));
      const parts = ['one', 'two'].map((text) => ({ id: 'a', entries: [[1, 7, 'a', 1, text]] }));
      for (const part of [...parts.slice(asked++ ? 0 : 1), { id: 'a', sent: 2 }])
        send(properties.responseTopic, JSON.stringify(part));
    });
    await client.subscribeAsync([`${topics}/hello`, `${topics}/history/a`]);
    const stdout = await eventually(async () => (await capped(['logs', '--json', url])).stdout);
    expect(jsonLines(stdout)).toMatchObject([{ message: 'one' }, { message: 'two' }]);
  });

  test('a status that unpacks past the limit, or has deep values, is counted', async ({ expect }) => {
    const { url, client, send } = await broker();
    const topic = 'msg/backend/hivetop/v1/pool';
    const bomb = deflateSync(statusOf('bomb', 1).padEnd(200 * mib), { level: 1 });
    const deep = statusOf('deep', 1).replace('"host":"deep"', `"host":${nested(100_000)}`);
    await client.subscribeAsync('msg/backend/hivetop/v1/hello');
    client.on('message', () => {
      for (const payload of [bomb, deep, statusOf('sound', 1)]) send(`${topic}/any`, payload);
    });
    const stderr = await eventually(async () => {
      const { stdout, stderr } = await top(url);
      return stdout.includes('"sound"') && stderr;
    });
    expect(stderr).toContain('Skipped 2 pool statuses that are malformed or too large');
  });
});
