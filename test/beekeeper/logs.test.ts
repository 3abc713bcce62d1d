import { hostname } from 'node:os';
import { beforeAll, describe, expect, test } from 'vitest';
import { beekeeperName, logTailClass, startBeekeeper } from '../support/beekeeper.ts';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { cart, mail } from './helpers.ts';

const numbers = (text) => [...text.matchAll(/entry (\d{8})/g)].map((match) => Number(match[1]));
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => from + at);

describe(`logs, on ${beekeeperName}`, () => {
  let app;
  let bare;
  beforeAll(async () => {
    [app, bare] = await Promise.all([
      startBeekeeper({ main: { [cart]: 1, [mail]: 1, [logTailClass]: 1 } }),
      startBeekeeper({ main: { [cart]: 1 } }),
    ]);
  });
  const logs = async (...args) => jsonLines((await hivetop(['logs', '--json', app.url, ...args])).stdout);

  test("gives LogTail's history, with filters that LogTail itself refuses", async () => {
    const { result: pid } = await app.call(cart, 'log', {
      level: 4,
      messages: ['GET /a timeout', '\x1b[31mrefusé 蜂', 'fine'],
    });
    await app.call(mail, 'log', { messages: ['sent'] });
    await eventually(async () => (await logs()).at(-1)?.message === 'sent');
    const entry = { level: 'error', service: 'shop-cart', host: hostname(), pool: 'main', pid: Number(pid) };
    expect(await logs('-m', '^GET /a|refus')).toMatchObject([
      { ...entry, message: 'GET /a timeout' },
      { ...entry, message: 'refusé 蜂' },
    ]);
    expect((await logs('-n', '1', '-l', '4')).map(({ message }) => message)).toEqual(['fine']);
    for (const name of ['shop-mail', mail, 'Shop::Mail', 'mail']) {
      expect((await logs('-s', name)).map(({ message }) => message)).toEqual(['sent']);
    }
  });

  test('joins 5,000 entries at 1,000/s in mid-stream, and misses and repeats none', async () => {
    const flood = app.flood(5000, 1000);
    await eventually(async () => (await logs('-s', 'flood')).length > 0);
    const follow = startHivetop(['logs', app.url, '-f', '-n', '5000', '-s', 'flood']);
    await flood.exited;
    await eventually(() => follow.stdout.includes('entry 00005000'));
    expect(numbers(follow.stdout)).toEqual(range(1, 5000));
  });

  test('follows with no LogTail, and counts malformed entries', async () => {
    const follow = startHivetop(['logs', bare.url, '-f']);
    await eventually(() => follow.stderr.includes('no history: no LogTail worker'));
    bare.client.publish('log/7/junk', '{"params":{"level":77}}');
    await bare.flood(5000, 5000).exited;
    await eventually(() => follow.stdout.includes('entry 00005000'));
    expect(numbers(follow.stdout)).toEqual(range(1, 5000));
    expect(follow.stderr).toContain('1 malformed log message skipped');
  });

  test('a wrong salt fails a look at the history, but not the live stream', async () => {
    const url = `${app.url}&salt=wrong`;
    const { code, stderr } = await hivetop(['logs', url]);
    expect([code, stderr]).toEqual([3, expect.stringContaining('refused the token')]);
    const follow = startHivetop(['logs', url, '-f']);
    await eventually(() => follow.stderr.includes('refused the token'));
    await app.call(cart, 'log', { messages: ['still heard'] });
    await eventually(() => follow.stdout.includes('still heard'));
  });
});
