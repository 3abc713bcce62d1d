import { expect, onTestFinished, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { failedJob, largeSidekiq } from '../support/sidekiq.ts';
import { database, watch } from './fixtures.ts';

const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);

test('1,000 queues and processes, a million waiting jobs and 100,000 failed ones are read in small pieces', {
  timeout: 120_000,
}, async () => {
  const { url, client } = await database(['--slowlog-log-slower-than', 10_000]);
  const { beat } = await largeSidekiq(client);
  await beat();
  const timer = setInterval(beat, 10_000);
  onTestFinished(() => clearInterval(timer));
  await client.config('RESETSTAT');

  // The slow log runs on wall time, so a busy machine puts any command in it now and then; a slow one is there every time.
  await eventually(async () => {
    await client.slowlog('RESET');
    const { workers, queues } = await topJson(url, '--window', '0');
    expect([workers.length, queues.length, sum(queues, 'waiting'), sum(queues, 'active')]).toEqual([
      1000, 1000, 1_000_000, 1000,
    ]);
    for (const verb of ['failed', 'waiting']) {
      expect(JSON.parse((await hivetop(['queue', verb, url, '-q', 'q7', '-n', '100', '--json'])).stdout)).toHaveLength(
        100,
      );
    }
    expect(await client.slowlog('GET')).toEqual([]);
    return true;
  }, 60_000);

  const { fleet, logs } = await watch(url, { history: 10 });
  await eventually(() => logs.length === 10 && sum(fleet().queues, 'failed') === 100_000);
  await client.zadd(
    'retry',
    Date.now() / 1000 + 80_000,
    failedJob('Fresh', 'in the middle of the set', { queue: 'q7' }),
  );
  await eventually(() => logs.length === 11 && sum(fleet().queues, 'failed') === 100_001);
  expect(logs.at(-1).message).toMatch(/^Fresh failed/);
  expect(await client.info('commandstats')).not.toMatch(/cmdstat_(keys|smembers|hgetall|hvals|hkeys|sort):/);
});
