import { describe, test } from 'vitest';
import { connectBeanstalkd, startBeanstalkd } from '../support/beanstalkd.ts';
import { hivetop } from '../support/cli.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { queueJson, watchQueue } from '../support/queue-views.ts';

describe.concurrent('Beanstalkd as teams run it', () => {
  test.for([
    ['mail', 'high'],
    ['high', 'mail'],
  ])('a worker on high,mail that is in a %s job may still serve %s', async ([busy, other], { expect }) => {
    const server = await startBeanstalkd();
    const app = createLaravelApp({ beanstalkPort: server.port });
    await app.push({ queue: busy, ms: 600_000 });
    const worker = app.startWorker({ queue: 'high,mail', args: ['--timeout=0'] });
    await eventually(() => app.runs('start').length === 1);
    await app.push({ queue: other });
    expect(await queueJson(server.url, other)).toMatchObject({ waiting: 1, consumers: null });
    expect((await hivetop(['check', server.url])).stdout).not.toContain('no worker serves');
    await worker.kill();
    expect((await hivetop(['check', server.url])).stdout).toContain('no worker serves');
  });

  test('a tube that an idle worker on other tubes passes over is unserved', async ({ expect }) => {
    const server = await startBeanstalkd();
    const app = createLaravelApp({ beanstalkPort: server.port });
    await app.push({ queue: 'mail' });
    const worker = app.startWorker({ queue: 'high,mail' });
    await eventually(() => app.runs().length === 1);
    await app.push({ queue: 'video' });
    const { row, session } = await watchQueue(server.url, 'video', { onFinished: onCleanup });
    await eventually(() => row().consumers === 0);
    expect((await hivetop(['check', server.url])).stdout).toMatch(/video.*no worker serves/);
    session.close();
    await worker.kill();
  });

  test('a tube is unserved beside workers that are never all free, but keep up', async ({ expect }) => {
    const server = await startBeanstalkd();
    const worker = await connectBeanstalkd(server.port);
    await worker.watchOnly('mail');
    const take = async () => (await Promise.all([worker.put('mail'), worker.send('reserve')]))[1].id;
    let held = await take();
    await worker.put('video');
    const { row, session } = await watchQueue(server.url, 'video', { onFinished: onCleanup });
    expect(row().consumers).toBeNull();
    await eventually(async () => {
      const finished = held;
      held = await take();
      await worker.send(`delete ${finished}`);
      return row().consumers === 0;
    });
    session.close();
  });

  test('jobs that are only ever released make the rate and the wait bounds', async ({ expect }) => {
    const server = await startBeanstalkd();
    const worker = await connectBeanstalkd(server.port);
    await worker.watchOnly('mail');
    await worker.put('mail');
    const { row, session } = await watchQueue(server.url, 'mail', { onFinished: onCleanup });
    await worker.put('mail');
    await eventually(async () => {
      await worker.send(`release ${(await worker.send('reserve')).id} 1024 0`);
      return row().bounds.jobsPerSec === 'atLeast' && row().bounds.oldestWaitSec === 'atMost';
    });
    expect([row().jobsPerSec, session.fleet.snapshot.services[0].state === 'idle']).toEqual([0, false]);
    session.close();
  });

  test('500 tubes stay live over 1 Mbit/s', async ({ expect }) => {
    const server = await startBeanstalkd();
    const client = await connectBeanstalkd(server.port);
    await Promise.all(Array.from({ length: 500 }, (_, at) => client.put(`tenant-${at}`, 'x'.repeat(500))));
    const proxy = await startProxy(server.port, links['1 Mbit/s']);
    const { session } = await watchQueue(`beanstalk://127.0.0.1:${proxy.port}`, 'tenant-0', { onFinished: onCleanup });
    const states = [];
    session.fleet.subscribe(() => states.push(session.fleet.snapshot.sources[0].state));
    for (let round = 1; round <= 4; round++) {
      await client.put('tenant-400');
      await eventually(() => session.fleet.snapshot.totals.queued === 500 + round);
    }
    expect(new Set(states)).toEqual(new Set(['connected']));
    session.close();
  });
});
