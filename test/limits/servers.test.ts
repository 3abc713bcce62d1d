import { once } from 'node:events';
import { appendFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ChainEncoder, firstLine } from '../../src/protocols/recording-format/records.ts';
import { bindingKey, channelOf } from '../../src/systems/jobs/celery/keys.ts';
import { encodeFrame, FrameReader } from '../../src/systems/keepers/pm2/frames.ts';
import { serveJson } from '../containers/stand-ins.ts';
import { eventually, onCleanup, tempDir } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { startSshd } from '../support/sshd.ts';
import { capped, mib, nested, startCapped } from './capped.ts';

const top = (url) => capped(['top', '--json', url]);
const refusal = (reason) => ({ code: 3, stderr: expect.stringMatching(reason) });

describe('pm2', () => {
  async function serve(answer) {
    const home = tempDir();
    for (const name of ['rpc.sock', 'pub.sock']) {
      const server = createServer((socket) => {
        const reader = new FrameReader();
        socket.on('error', () => {});
        socket.on('data', (piece) => reader.push(piece).map(([, id]) => socket.write(answer(String(id)))));
      });
      await once(server.listen(join(home, name)), 'listening');
      onCleanup(() => server.close());
    }
    return `pm2://${home}`;
  }

  test('a message is read up to its limit, and refused past it', async () => {
    const list = (size) => [{ pm_id: 0, name: 'mail', pm2_env: { status: 'stopped', KEY: 'é'.repeat(size / 2) } }];
    const within = await top(await serve((id) => encodeFrame([{ args: [list(127 * mib)] }, id])));
    expect(JSON.parse(within.stdout || 'null'), within.stderr).toMatchObject({ services: [{ name: 'mail' }] });
    expect(await top(await serve(() => Buffer.of(0x11, 8, 0, 0, 1)))).toMatchObject(refusal('more than 128 MB'));
  });

  test('one of countless values is refused', async () => {
    const url = await serve((id) => encodeFrame([`{"args":[${nested(10 * mib)}]}`, id]));
    expect(await top(url)).toMatchObject(refusal('unreadable'));
  });
});

test.each([
  ['larger than 64 MiB', () => `"${'x'.repeat(65 * mib)}"`],
  ['not a Docker engine', () => `"${'x'.repeat(63 * mib)}"`],
  ['not a Docker engine', () => nested(30 * mib)],
])("an engine's reply is %s", async (reason, text) => {
  const { socketPath } = await serveJson((_, reply) => void reply.writeHead(200).end(text()));
  expect(await top(`docker://${socketPath}`)).toMatchObject(refusal(reason));
});

test.each([
  ['too much text', () => 'x'.repeat(250 * mib)],
  ['too many values', () => Array(10 * mib).fill([])],
  ['the most values', () => Array(1_999_000).fill({})],
])('a small recording that unpacks to %s is refused', async (_, value) => {
  const folder = tempDir();
  const record = new ChainEncoder('S').encode({ from: 1e12, to: 1e12 }, value());
  writeFileSync(join(folder, '00000001-20010909T014640.000Z.fleet'), Buffer.concat([firstLine('recording'), record]));
  expect(await top(`recording://${folder}`)).toMatchObject(refusal(/^hivetop: .*\n$/));
});

test('Celery: workers past 10,000 are left out with a notice', async () => {
  const redis = await startRedis();
  const client = redisClient(redis);
  await client.sadd(bindingKey('', 'celery.pidbox'), '\x06\x16\x06\x16shop@app.celery.pidbox');
  // A worker listens to its mailbox.
  await redisClient(redis).psubscribe(channelOf('', 0, 'celery.pidbox'));
  const publish = (events) =>
    client.publish(
      `${channelOf('', 0, 'celeryev')}/task.multi`,
      JSON.stringify({ 'content-type': 'application/json', body: JSON.stringify(events) }),
    );
  const run = startCapped(['top', '--json', redis.url]);
  const closed = once(run.child, 'close');
  await eventually(() => publish([]));
  const beat = { type: 'worker-heartbeat', active: 0, processed: 1 };
  await publish(Array.from({ length: 10_001 }, (_, at) => ({ ...beat, hostname: 'shop@app', pid: 5e6 + at })));
  await closed;
  const { workers, sources } = JSON.parse(run.stdout || `{"sources":${JSON.stringify(run.stderr)}}`);
  expect([workers?.length, sources]).toMatchObject([
    10_000,
    [{ notices: expect.arrayContaining([expect.stringContaining('too many workers')]) }],
  ]);
});

test('Horizon: supervisors past 5,000 are left out with a notice', async () => {
  const redis = await startRedis();
  const writes = redisClient(redis).pipeline();
  writes
    .zadd('shop_horizon:masters', 1, 'app-Xy3k')
    .hset('shop_horizon:master:app-Xy3k', { name: 'app-Xy3k', pid: 1, status: 'running', supervisors: '[]' });
  for (let at = 0; at < 20_000; at++) {
    const name = `app-Xy3k:work-${at}`;
    writes.zadd('shop_horizon:supervisors', 1, name);
    writes.hset(`shop_horizon:supervisor:${name}`, {
      name,
      pid: 5e6 + at,
      status: 'running',
      processes: `{"redis:q${at}":1}`,
    });
  }
  await writes.exec();
  const { stdout, stderr } = await top(redis.url);
  expect(stdout, stderr).toMatch('Only 5,000 of the supervisors');
});

describe('through SSH', () => {
  test('1,000 files are read, and a notice says that there are more', async () => {
    const [{ host }, folder] = [await startSshd(), tempDir()];
    for (let at = 0; at < 1500; at++) writeFileSync(join(folder, `${at}.log`), 'line\n');
    const { stdout, stderr } = await capped(['logs', '-n', '5000', `file://${folder}/*.log?ssh=${host}`]);
    expect([stdout.trimEnd().split('\n').length, stderr]).toEqual([1000, expect.stringMatching(/1,?000/)]);
  });

  test('a flood is skipped with a notice, and the lines after it are shown', async () => {
    const [{ host }, path] = [await startSshd(), join(tempDir(), 'app.log')];
    writeFileSync(path, 'mark 1\n');
    const run = startCapped(['logs', '-f', '-m', 'mark', `file://${path}?ssh=${host}`]);
    await eventually(() => run.stdout.includes('mark 1'));
    appendFileSync(path, `${`${'x'.repeat(1023)}\n`.repeat(150 * 1024)}mark 2\n`);
    await eventually(() => run.stdout.includes('mark 2'), 60_000);
    expect(run.stderr).toContain('skipped');
    await run.kill();
  });
});
