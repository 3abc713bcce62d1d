import { describe, expect, test } from 'vitest';
import { createBullQueue } from '../support/bullmq.ts';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { near } from '../support/queue-views.ts';
import { startRedis } from '../support/servers.ts';

async function startPool(major, name) {
  const server = await startRedis();
  const mail = await createBullQueue(server, { major });
  const flags = ['--name', name, '--count', '2', '--queue', 'mail', '--settle', '1', '--drains', '--to', server.url];
  const pool = startHivetop(['run', ...flags, '--', ...mail.workerCommand({ concurrency: 5 })]);
  const pids = async () => (await topJson(server.url, '--window', '0')).workers.map((worker) => worker.pid);
  await eventually(async () => (await mail.queue.getWorkersCount()) === 2 && (await pids()).every(Boolean), 40_000);
  return { server, mail, pool, pids };
}

describe.each([
  [5, 'mailer'],
  [6, 'mail'],
])('BullMQ %i under hivetop run, as the service %s', (major, name) => {
  test('has jobs, CPU and logs in one row, and a rolling restart under load runs every job once', async () => {
    const { server, mail, pool, pids } = await startPool(major, name);
    const feed = mail.feed(20, { ms: 200, opts: { removeOnComplete: true } });
    const { services, workers, totals } = await eventually(async () => {
      const top = await topJson(server.url);
      return near(top.totals.jobsPerSec, 20) && top.services[0].cpuPercent > 0 && top;
    }, 40_000);
    expect(services).toMatchObject([{ name, workers: 2, jobsPerSec: totals.jobsPerSec, errorsPerSec: 0 }]);
    expect(services[0].queued).not.toBeNull();
    expect(workers.map(({ memoryBytes }) => memoryBytes > 0)).toEqual([true, true]);

    await mail.add(1, { job: 'charge', failTimes: 1 });
    await eventually(async () => {
      const { stdout } = await hivetop(['logs', server.url, '--json', '-n', '1000', '-s', 'mail']);
      const log = jsonLines(stdout).map((entry) => entry.message);
      return log.some((line) => /^send \d+ done/.test(line)) && log.some((line) => line.startsWith('charge (job'));
    });

    const before = await pids();
    const restart = await hivetop(['restart', server.url, '--service', name, '--yes', '--watch', '0']);
    expect(restart.code, restart.stdout + restart.stderr).toBe(0);
    const after = await pids();
    expect([after.length, after.filter((pid) => before.includes(pid))]).toEqual([2, []]);

    const ids = await feed.stop();
    await eventually(() => mail.runs().length >= ids.length);
    expect(mail.doneIds()).toEqual(ids.toSorted());
    expect(mail.runs('start')).toHaveLength(ids.length + 1);
    pool.signal('SIGTERM');
    await pool.exited;
  });
});

test('a worker that no pool keeps is not restarted, and the refusal says how it could be', async () => {
  const server = await startRedis();
  await (await createBullQueue(server)).startWorker();
  const { code, stdout, stderr } = await hivetop(['restart', server.url, '--service', 'mail', '--yes']);
  expect([code, stdout + stderr]).toEqual([2, expect.stringContaining('hivetop run --queue')]);
});
