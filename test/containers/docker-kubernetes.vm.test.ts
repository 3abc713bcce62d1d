import { readFileSync } from 'node:fs';
import { describe, test, vi } from 'vitest';
import { inGuest } from '../matrix/guest.ts';
import { jsonLines, startHivetop } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { jobPayload } from '../support/sidekiq.ts';
import { guest } from '../test-host/guest.ts';
import { fleetOnce, hasRunning, keepMail, patienceMs, said } from './app.ts';
import { keepers } from './keepers.ts';

vi.setConfig({ maxConcurrency: 4, testTimeout: 420_000 });

const messagesOf = (output) => jsonLines(output).map(({ message }) => message);

function describeKeeper(name) {
  const keep = async (context, options) => keepMail(await keepers[name](), context, options);

  test('is restarted with no job cut and no line missed or repeated, where its own restart cuts jobs', async (context) => {
    const { expect } = context;
    const { source, look, act, restart, holdJobs } = await keep(context);
    const follower = startHivetop(['logs', source, '--follow', '--json', '-n', '1000']);
    await eventually(() => follower.stdout.includes('start'), patienceMs);
    const old = (await look()).living;

    const { code, text } = await act('restart');
    const { cutJobs, living, lines } = await look();
    expect([code, cutJobs], text).toEqual([0, []]);
    expect(living.filter((pid) => !old.includes(pid))).toHaveLength(2);
    const followed = () => messagesOf(follower.stdout).filter((line) => lines.includes(line));
    await eventually(() => expect(followed().sort()).toEqual(lines.toSorted()) ?? true);
    await follower.kill();
    expect((await fleetOnce(source, hasRunning(2))).findings).toEqual([]);

    // On a loaded machine, the keeper's 1 s can take longer than a job.
    await holdJobs();
    await restart();
    await eventually(async () => (await look()).cutJobs.length === 2, patienceMs);
  });

  test('stops a bad deploy at the first worker', async (context) => {
    const { look, act, deploy } = await keep(context);
    const old = (await look()).living;
    await deploy('crashes');
    const { code, text } = await act('restart');
    context.expect([code, text], text).toEqual([1, context.expect.stringContaining('exit 3')]);
    const { cutJobs, living } = await look();
    context.expect([cutJobs, living.filter((pid) => old.includes(pid)).length]).toEqual([[], 1]);
  });

  test('is scaled down and up with no job cut', async (context) => {
    const { source, look, act } = await keep(context);
    for (const count of [1, 2]) {
      const { code, text } = await act('scale', '--count', `${count}`);
      context.expect([code, (await look()).cutJobs], text).toEqual([0, []]);
      const { services, findings } = await fleetOnce(source, hasRunning(count));
      context.expect([services, findings]).toMatchObject([[{ workers: count, expectedWorkers: count }], []]);
    }
  });

  test('tells that a worker ran out of memory', async (context) => {
    const { source, look, deploy } = await keep(context, { count: 1, memoryMb: 24 });
    await deploy('leaks');
    await guest.sh(`kill ${(await look()).living[0]}`);
    await eventually(async () => (await look()).living.length === 0, patienceMs);
    await fleetOnce(source, ({ findings }) => findings.some(({ text }) => text.includes('out of memory')));
  });

  test('shows a Sidekiq as one row with jobs and logs, restarts it, and records no environment', async (context) => {
    const { expect, onTestFinished } = context;
    const redis = await startRedis();
    const client = redisClient(redis);
    const app = readFileSync(new URL('../support/sidekiq-app.rb', import.meta.url), 'utf8');
    const cwd = await inGuest.makeFolder({ 'app.rb': app, ledger: '' });
    const { source, end } = await (await keepers[name]()).keep({
      name: 'shop',
      // Sidekiq's own time limit is 1 s too.
      command: 'ruby3.1 /usr/bin/sidekiq -r ./app.rb -e production -g shop -c 2 -t 1'.split(' '),
      cwd,
      count: 1,
      env: {
        REDIS_URL: `redis://${guest.address}:${await guest.share(redis.port)}`,
        LEDGER_FILE: 'ledger',
        DEPLOY_FILE: 'none',
      },
      more: name === 'Docker' ? { network_mode: 'bridge' } : {},
    });
    onTestFinished(end, patienceMs);
    const sources = [source, redis.url];
    const push = (id, seconds) => client.lpush('queue:default', JSON.stringify(jobPayload('WorkJob', [id, seconds])));
    const ledger = async () => (await inGuest.look(cwd)).ledger;
    await push(1, 0);
    const { workers } = await fleetOnce(sources, (fleet) => fleet.workers.some(({ systems }) => systems.length > 1));
    expect(workers).toMatchObject([
      { service: 'shop', systems: [name, 'Sidekiq'], state: 'running', busy: expect.any(Number) },
    ]);
    await eventually(async () => (await said('logs', source)).text.includes('WorkJob'), patienceMs);

    const dir = tempDir();
    const recorder = startHivetop(['record', ...sources, '--dir', dir]);
    await push(2, 20);
    await eventually(async () => (await ledger()).includes('start 2'), patienceMs);
    const { code, text } = await said('restart', ...sources, '--service', 'shop', '--yes', '--allow-downtime');
    expect([code, (await ledger()).match(/\w+ 2/g)], text).toEqual([0, ['start 2', 'done 2']]);
    const after = await fleetOnce(sources, hasRunning(1));
    expect(after.workers).toMatchObject([{ systems: [name, 'Sidekiq'] }]);
    expect(after.workers[0].startedAt).not.toBe(workers[0].startedAt);

    recorder.signal('SIGTERM');
    await recorder.exited;
    expect((await said('top', '--json', `recording://${dir}`)).text).toContain('Sidekiq');
  });
}

for (const name of Object.keys(keepers)) describe.concurrent(name, () => describeKeeper(name));
