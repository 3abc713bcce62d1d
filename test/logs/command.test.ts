import { openSync, readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { beekeeperName, busUrl, logTailClass, startBeekeeper } from '../support/beekeeper.ts';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { eventually, freePort } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { openHivetop } from '../support/terminal.ts';
import { messagesOf } from './entries.ts';

let app;

function log(message, fields = {}) {
  const tstamp = Date.now() / 1000;
  const params = { level: 7, service: 'shop-cart', host: 'app-1', pool: 'web', pid: 41, message, tstamp, ...fields };
  const payload = JSON.stringify({ jsonrpc: '2.0', method: 'info', params });
  return app.client.publishAsync(`log/${params.level}/${params.service}`, payload);
}

async function printed(...args) {
  const { code, stdout, stderr } = await hivetop(['logs', app.url, '--json', ...args]);
  expect([code, stderr]).toEqual([0, '']);
  return messagesOf(jsonLines(stdout));
}

const stored = (message) => eventually(async () => (await printed('-n', '1', '-m', `^${message}$`)).length === 1);

const bytesRead = (pid) => Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))[1]);

/** Resolves once it is seen to follow. */
async function follow(args, url = app.url) {
  const run = startHivetop(['logs', url, '-f', '-n', '0', ...args]);
  await eventually(() => log('probe').then(() => run.stdout.includes('probe')));
  return run;
}

describe(`hivetop logs on ${beekeeperName}`, () => {
  const old = Date.UTC(2020, 1, 3, 4, 5, 6, 70);

  beforeAll(async () => {
    app = await startBeekeeper({ main: { [logTailClass]: 1 } });
    await log('two\nlines \x1b]0;title\x07\x1b[31mred\n', { level: 4, pool: 'batch', tstamp: old / 1000 });
    for (let index = 1; index <= 8; index++) await log(`needle ${index}`, { host: `app-${index}` });
    await log('disk full', { level: 5, service: 'mail' });
    await log(`${'z'.repeat(60)}!`);
    for (let index = 1; index <= 300; index++) await log(`hay ${index}`, { service: 'barn' });
    await stored('hay 300');
  });

  const needles = (...numbers) => numbers.map((number) => `needle ${number}`);

  test.each([
    ['', Array.from({ length: 10 }, (_, index) => `hay ${291 + index}`)],
    ['-n 5 -m NEEDLE', needles(4, 5, 6, 7, 8)],
    ['-m e.1$|full -m e.2$', [...needles(1, 2), 'disk full']],
    ['--message needle --Host app-[1-4] -e 2 --exclude-host 3', needles(1, 4)],
    ['--level warn --exclude-pool batch --pool web', ['disk full']],
    ['-l 5 --since 1h -H app-1', ['disk full']],
    ['--number 1 --service Shop::Cart::Worker -e z', needles(8)],
    ['--exclude-service barn|cart|beekeeper', ['disk full']],
    ['-n 0', []],
  ])('logs %s', async (args, messages) => {
    expect(await printed(...args.split(' ').filter(Boolean))).toEqual(messages);
  });

  test('--since alone is not cut to ten', async () => {
    expect((await printed('--since', '1h')).length).toBeGreaterThanOrEqual(310);
  });

  test('text and JSON carry every field, and no escape code', async () => {
    const run = async (...args) =>
      (await hivetop(['logs', app.url, '-p', 'batch', ...args], { env: { TZ: 'UTC' } })).stdout;
    expect(await run('-v')).toBe('2020-02-03 04:05:06.070 app-1:batch:41 ERROR    shop-cart  two\n    lines red\n');
    expect(await run()).toMatch(/^2020-02-03 04:05:06.070 ERROR {4}shop-cart/);
    expect(JSON.parse(await run('--json'))).toEqual({
      ...{ time: '2020-02-03T04:05:06.070Z', level: 'error', service: 'shop-cart' },
      ...{ fields: {}, host: 'app-1', pool: 'batch', pid: 41, message: 'two\nlines red\n' },
    });
  });

  test('a terminal gets colour and highlights, unless NO_COLOR is set', async () => {
    const [colour, plain] = ['', '1'].map((NO_COLOR) =>
      openHivetop(['logs', app.url, '-m', 'full'], { env: { NO_COLOR } }),
    );
    expect(await Promise.all([colour.exited, plain.exited])).toEqual([0, 0]);
    expect(colour.output).toContain('disk \x1b[7mfull\x1b[0m');
    expect(plain.output).toMatch(/^[\d:. -]+ WARNING {2}mail {2}disk full\r\n$/);
  });

  test.each([
    [['-m', '('], '/(/ is not a valid regex'],
    [['-m', '(z+)+$'], '/(z+)+$/ was stopped'],
    [['-f', '-m', '(z+)+$'], '/(z+)+$/ was stopped'],
    [['-m', ''], '-m needs a value'],
  ])('%j is refused', async (args, message) => {
    const { code, stderr } = await hivetop(['logs', app.url, ...args]);
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
  });

  test('a source that is down is named, and the others still print', async () => {
    const down = `mqtt://127.0.0.1:${await freePort()}`;
    const some = await hivetop(['logs', down, app.url, '-m', 'full']);
    expect(some).toEqual({
      code: 3,
      stdout: expect.stringContaining('disk full'),
      stderr: expect.stringContaining('refused'),
    });
    expect((await hivetop(['logs', '-f', down])).code).toBe(3);
  });

  test('a full disk is an error', async () => {
    const { code, stderr } = await hivetop(['logs', app.url], {
      stdio: ['ignore', openSync('/dev/full', 'w'), 'pipe'],
    });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^hivetop: cannot write the logs: .*no space.*\n$/)]);
  });

  test('a closed pipe ends it quietly', async () => {
    const run = await follow([]);
    run.child.stdout.destroy();
    await eventually(() => log('more').then(() => run.child.exitCode !== null));
    expect([await run.exited, run.stderr]).toEqual([0, '']);
  });

  test('a lost link is reported, and what was logged meanwhile shows once', async () => {
    const proxy = await startProxy(app.brokers[0].port);
    const run = await follow(['--json'], busUrl(proxy.port));
    await log('before');
    await eventually(() => run.stdout.includes('before'));
    run.signal('SIGSTOP');
    proxy.dropConnections();
    await log('between');
    await stored('between');
    run.signal('SIGCONT');
    await eventually(() => run.stdout.includes('between'));
    await log('after');
    await eventually(() => run.stdout.includes('after'));
    expect(messagesOf(jsonLines(run.stdout)).filter((text) => text !== 'probe')).toEqual([
      'before',
      'between',
      'after',
    ]);
    expect(run.stderr).toMatch(/retrying[\s\S]*may be missing/);
    run.signal('SIGINT');
    expect(await run.exited).toBe(130);
  });

  test('joining in mid-stream, it shows all 5,000 entries once and in order', async () => {
    const flood = app.flood(5000, 1000);
    await eventually(async () => (await printed('-s', 'flood')).length > 0);
    const run = startHivetop(['logs', app.url, '-f', '-n', '5000', '-s', 'flood', '--json']);
    await flood.exited;
    await eventually(() => run.stdout.includes('entry 00005000'));
    const numbers = messagesOf(jsonLines(run.stdout)).map((message) => Number(message.split(' ')[1]));
    expect(numbers).toEqual(Array.from({ length: 5000 }, (_, index) => index + 1));
    await run.kill();
  });

  test.each(['pipe', 'terminal'])('a stalled %s is told exactly how many entries it missed', async (kind) => {
    const args = ['logs', app.url, '-f', '-n', '0', '-s', 'bulk'];
    const run = kind === 'pipe' ? startHivetop(args) : openHivetop(args);
    const reader = kind === 'pipe' ? run.child.stdout : run.child;
    const output = () => run.output ?? run.stdout + run.stderr;
    await eventually(() => log('probe', { service: 'bulk' }).then(() => output().includes('probe')));
    reader.pause();
    const before = bytesRead(run.pid);
    for (let index = 0; index < 400; index++) await log('big '.padEnd(60_000, '.'), { service: 'bulk' });
    await eventually(() => bytesRead(run.pid) - before > 400 * 60_000);
    reader.resume();
    const [, missed] = await eventually(() => /missed (\d+) entries: the output was not read/.exec(output()), 60_000);
    await eventually(() => output().split('big ').length - 1 + Number(missed) === 400);
    await run.kill();
  });
});
