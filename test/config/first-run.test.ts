import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { redisUrlsIn } from '../../src/config/dotenv.ts';
import { capped } from '../limits/capped.ts';
import { createBullQueue } from '../support/bullmq.ts';
import { hivetop } from '../support/cli.ts';
import { freePort, onCleanup, tempDir } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

test('with no source, it lists what is here as commands, and connects to nothing', async () => {
  const home = tempDir();
  const port = await freePort();
  let connections = 0;
  for (const folder of ['.pm2', '.kube']) mkdirSync(join(home, folder));
  for (const place of [
    { path: join(home, '.pm2/rpc.sock') },
    { path: join(home, 'my docker.sock') },
    { host: '127.0.0.1', port },
  ]) {
    const server = createServer((socket) => socket.destroy(void connections++)).listen(place);
    onCleanup(() => server.close());
  }
  writeFileSync(join(home, '.kube/config'), 'apiVersion: v1\n');
  writeFileSync(join(home, '.env'), `REDIS_URL="redis://:hunter2@127.0.0.1:${port}/1"\n`);

  const env = { HOME: home, PM2_HOME: '', KUBECONFIG: '', DOCKER_HOST: `unix://${home}/my docker.sock` };
  const { code, stderr } = await hivetop([], { cwd: home, env });
  const commands = stderr.match(/(?<=^ {2})hivetop .*/gm);
  expect([code, connections, commands]).toEqual([
    2,
    0,
    expect.arrayContaining([
      'hivetop --dotenv .env',
      'hivetop pm2://',
      `hivetop docker://${home}/my%20docker.sock`,
      'hivetop kubernetes://',
    ]),
  ]);
  expect(stderr).toContain(`redis://127.0.0.1:${port}/1`);
  expect(stderr).not.toContain('hunter2');
});

test("--dotenv logs in as the application's file says", async () => {
  const server = await startRedis();
  await (await createBullQueue(server)).add(3);
  await redisClient(server).config('SET', 'requirepass', 'a#b@c/d');
  const cwd = tempDir();
  writeFileSync(
    join(cwd, '.env'),
    `\ufeffREDIS_HOST=127.0.0.1\r\nREDIS_PASSWORD="a#b@c/d"\r\nREDIS_PORT=${server.port} # ours\r\n`,
  );
  const { stdout, stderr } = await hivetop(['top', '--json', '--dotenv', '.env'], { cwd });
  expect(JSON.parse(stdout || 'null'), stderr).toMatchObject({ queues: [{ name: 'mail', waiting: 3 }] });

  const missing = await hivetop(['check', '--dotenv', 'none.env'], { cwd });
  expect([missing.code, missing.stderr]).toEqual([2, 'hivetop: cannot read none.env: no such file\n']);
});

test.each([
  ['REDIS_HOST=127.0.0.1\nREDIS_PASSWORD=null\nREDIS_PORT=6379', ['redis://127.0.0.1:6379/0']],
  ['REDIS_HOST=::1', ['redis://[::1]:6379/0']],
  ['REDIS_HOST=cache:6380', ['redis://cache:6380/0']],
  ['REDIS_HOST=tls://cache.example\nREDIS_DB=2', ['tls://cache.example:6379/2']],
  ["export CELERY_BROKER_URL='redis://a/0'\nCELERY_RESULT_BACKEND=redis://a/1\nCACHE_URL=redis://a/2", ['redis://a/0']],
  // biome-ignore lint/suspicious/noTemplateCurlyInString: the file's own syntax
  ['H=b\nREDIS_URL=rediss://${H}:6380\nSIDEKIQ_REDIS_URL=rediss://b:6380', ['rediss://b:6380']],
  ['# REDIS_URL=redis://old\nDATABASE_URL=postgres://a/b\nDOCKER_HOST=tcp://a:2375', []],
])('the servers of %j', (text, urls) => {
  expect(redisUrlsIn(text)).toEqual(urls);
});

test('any text gives Redis URLs or none', () => {
  const pieces = [
    '\nREDIS_HOST=',
    '\nREDIS_PASSWORD=',
    '\nA=',
    'redis://',
    '$',
    '{A}',
    '{constructor}',
    '"',
    '#',
    '/',
    'a',
  ];
  const piece = fc.oneof(fc.constantFrom(...pieces), fc.string({ unit: 'binary', maxLength: 2 }));
  fc.assert(
    fc.property(fc.array(piece), (text) => redisUrlsIn(text.join('')).every((url) => /^[\w+-]+:\/\//.test(url))),
  );
});

test.each([
  ['blank lines', '\n'.repeat(1e6)],
  [
    'references',
    `A=${'x'.repeat(2000)}\n${Array.from({ length: 480 }, (_, at) => `B${at}=${`$\{A}`.repeat(500)}\n`).join('')}`,
  ],
])('a .env of 1 MB of %s does not hold up the first run', async (_, text) => {
  const cwd = tempDir();
  writeFileSync(join(cwd, '.env'), `REDIS_HOST=127.0.0.1\n${text}`);
  expect(await capped([], { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining('--dotenv .env') });
});
