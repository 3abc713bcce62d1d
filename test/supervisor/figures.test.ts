import { appendFileSync, renameSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hivetop, startHivetop, topJson } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { startSupervisord, watch } from '../support/supervisord.ts';

/** Prints 100 lines of `bytes` each second, by the clock. */
function steady(bytes) {
  const script = join(tempDir(), 'steady.mjs');
  writeFileSync(
    script,
    `let done = 0;
    setInterval(() => {
      for (; done < performance.now() / 10; done++) console.log('done '.padEnd(${bytes}, 'x'));
    }, 10);`,
  );
  return `${process.execPath} ${script}`;
}

/** The first `count` rates that the only service shows, each with its bound. */
async function ratesOf(snapshot, count) {
  const rates = new Map();
  await eventually(() => {
    const [{ metrics, bounds }] = snapshot().services;
    if (metrics.jobsPerSec !== null) rates.set(metrics.jobsPerSec, bounds.jobsPerSec);
    return rates.size >= count;
  }, 60_000);
  return [...rates];
}

describe.concurrent('from another machine', () => {
  test.each([
    [600, 'exact'],
    [4000, 'a lower bound'],
  ])('100 jobs/s in lines of %d bytes over 1 Mbit/s are %s', async (bytes, kind) => {
    const server = await startSupervisord({ work: { command: steady(bytes), redirect_stderr: true } });
    const proxy = await startProxy(server.port, links['1 Mbit/s']);
    const snapshot = await watch(`supervisor://127.0.0.1:${proxy.port}?host=far-1&ok=^done`);
    const rates = await ratesOf(snapshot, 5);
    expect(rates.filter(([rate, bound]) => rate > 115 || (rate < 85 && bound !== 'atLeast'))).toEqual([]);
    expect(rates.some(([, bound]) => bound)).toBe(kind !== 'exact');
  });

  test('a log of over 2 GiB is read and counted like any other', async () => {
    const path = join(tempDir(), 'huge.log');
    writeFileSync(path, '');
    truncateSync(path, 2 ** 31 + 5000);
    appendFileSync(path, '\nкириллица\n');
    const server = await startSupervisord({
      work: { command: steady(20), stdout_logfile: path, stdout_logfile_maxbytes: 0 },
    });
    const [{ jobsPerSec }] = (await topJson(`${server.farUrl}&ok=^done`, '--window', '4')).services;
    expect(Math.abs(jobsPerSec - 100)).toBeLessThan(15);
    const tail = startHivetop(['logs', '-f', '-n', '100000', '-m', 'кириллица|^again', server.farUrl]);
    await eventually(() => tail.stdout.includes('кириллица'));
    writeFileSync(path, 'again\n');
    await eventually(() => tail.stdout.includes('again'));
    await tail.kill();
  });

  test('a log that is renamed while its writer carries on gives no exact zero', async () => {
    const path = join(tempDir(), 'work.log');
    const server = await startSupervisord({ work: { command: steady(20), stdout_logfile: path } });
    const snapshot = await watch(`${server.farUrl}&ok=^done`);
    await ratesOf(snapshot, 1);
    renameSync(path, `${path}.1`);
    writeFileSync(path, '');
    const renamedAt = Date.now();
    await eventually(() => snapshot().time - renamedAt > 9000);
    expect(snapshot().services[0].bounds.jobsPerSec).toBe('atLeast');
  });
});

test('a lone worker that exits with 0 and is not restarted is a finding, and is not run again unasked', async () => {
  const server = await startSupervisord({
    mailer: { command: 'sleep 1.5' },
    migrate: { command: 'sleep 1.5', startsecs: 0 },
  });
  await eventually(async () => (await server.states()).every((state) => state === 'EXITED'));
  const { code, stdout } = await hivetop(['check', server.url]);
  expect([code, stdout.match(/^\w+: no worker is running/gm)]).toEqual([1, ['mailer: no worker is running']]);
  await hivetop(['restart', server.url, '--all', '--yes']);
  expect(server.log().match(/spawned/g)).toHaveLength(2);
});

test('exits that come between two polls are all given, each with how it ended', async () => {
  const brief = (script) => ({
    command: `perl -e "select undef, undef, undef, 0.2; ${script}"`,
    startsecs: 0,
    autorestart: true,
  });
  const server = await startSupervisord({ clean: brief('exit'), error: brief('exit 3'), signal: brief('kill 9, $$') });
  const snapshot = await watch(server.url);
  const exitsOf = (service) => Object.values(service.exits).flat();
  await eventually(() => snapshot().services.every((service) => exitsOf(service).length >= 8));
  for (const service of snapshot().services) {
    const [name, exits] = [service.name, exitsOf(service)];
    expect(new Set(exits.map(({ how }) => how))).toEqual(new Set([name]));
    expect(new Set(exits.map(({ workerId }) => workerId)).size).toBe(exits.length);
  }
});
