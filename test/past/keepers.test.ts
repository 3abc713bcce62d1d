import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { appFor, startPm2 } from '../pm2/support.ts';
import { startRun } from '../pool/support.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { startSupervisord } from '../support/supervisord.ts';
import { arrive, minute, perSecond, stepsWithin } from './support.ts';

const script = join(import.meta.dirname, 'printing-worker.mjs');
const patterns = 'ok=finished&fail=failed';

const keepers = {
  Supervisord: async (words) => `${(await startSupervisord({ mail: { command: words.join(' ') } })).url}?${patterns}`,
  pm2: async ([, ...words]) => `${(await startPm2([appFor('mail', words)])).url}?${patterns}`,
  async 'hivetop run'(words) {
    const { url } = await startRedis();
    startRun(['--name', 'mail', '--to', url, '--ok', 'finished', '--fail', 'failed', '--', ...words]);
    return url;
  },
};

test.concurrent.each(Object.keys(keepers))('the logs of %s give the rates, and when the errors began', async (name) => {
  const [badFile, ledger] = ['bad', 'ledger'].map((file) => join(tempDir(), file));
  const url = await keepers[name]([process.execPath, script, badFile, ledger]);
  const jobTimes = () => readFileSync(ledger, 'utf8').trim().split('\n').map(Number);
  await eventually(() => jobTimes().length > 120, 60_000);
  const badAt = Date.now();
  writeFileSync(badFile, '');
  await sleep(15_000);

  const late = await arrive(url);
  const finding = await late.earlierFinding('errors');
  expect(finding.onset).toBe('known');
  expect(Math.abs(finding.since - badAt)).toBeLessThan(6000);
  await vi.waitFor(
    () =>
      expect(late.changesBefore(finding)).toEqual([
        expect.stringMatching(/error: .*failed <\*>:? no disk/),
        expect.stringMatching(/^1 worker started/),
      ]),
    20_000,
  );
  const [from, to] = stepsWithin(jobTimes()[0], badAt);
  expect(Math.abs((await late.mean('jobsPerSec', from, to)) - perSecond(jobTimes(), from, to))).toBeLessThan(2);
  expect(await late.mean('errorsPerSec', from, to)).toBe(0);
});

test('where only the end of the error log is read, the time before that is unknown, and not free of errors', async () => {
  const dir = tempDir();
  const [out, err, badFile, ledger] = ['out', 'err', 'bad', 'ledger'].map((file) => join(dir, file));
  const now = Date.now();
  const lines = (text) =>
    Array.from({ length: 1800 }, (_, at) => `${new Date(now - (1800 - at) * 1000).toISOString()} ${text}\n`).join('');
  writeFileSync(out, lines('INFO finished 1'));
  writeFileSync(err, lines(`ERROR failed 1: ${'no disk '.repeat(2000)}`));
  writeFileSync(badFile, '');
  const command = [process.execPath, script, badFile, ledger].join(' ');
  const server = await startSupervisord({ mail: { command, stdout_logfile: out, stderr_logfile: err } });
  // A worker that is still booting is seen to be well, and its errors then begin anew.
  await eventually(() => readFileSync(ledger, 'utf8').split('\n').length > 10, 60_000);

  const late = await arrive(`${server.url}?${patterns}`);
  expect((await late.earlierFinding('errors')).onset).toBe('orEarlier');
  expect(late.fleet.history.mean('fleet', '', 'errorsPerSec', now - 29 * minute, now - 28 * minute)).toBe(null);
});
