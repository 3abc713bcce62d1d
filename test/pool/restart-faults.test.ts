import { beforeAll, describe, test } from 'vitest';
import { hivetop, startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { redisClient } from '../support/redis.ts';
import { brokers, isAlive, startPollers } from './support.ts';

describe.concurrent.each(Object.keys(brokers))('a restart on %s', (kind) => {
  let broker;
  beforeAll(async () => {
    broker = await brokers[kind]();
  });

  /** Gives a pool whose first replacement has been started and is not yet trusted. */
  async function halfway(url = broker.url) {
    const pool = await startPollers(broker.url, { manner: 'graceful', flags: ['--settle', '3'] });
    const old = pool.living();
    const operator = startHivetop(['restart', url, '--service', pool.name, '-y', '--watch', '0']);
    await eventually(() => pool.started().length === 3);
    const expectAllNew = async (expect) => {
      await eventually(() => pool.living().length === 2);
      expect(old.filter(isAlive)).toEqual([]);
      // The preview promises that no worker is asked to stop before another stands in for it.
      let serving = 0;
      for (const [event] of pool.stderr.matchAll(/: started|: stopping|: ended by SIGKILL/g)) {
        serving += event === ': started' ? 1 : -1;
        if (event === ': stopping') expect(serving).toBeGreaterThanOrEqual(2);
      }
      await pool.end();
    };
    return { pool, old, operator, expectAllNew };
  }

  test('whose operator is killed goes back to the old workers by itself', async ({ expect }) => {
    const { pool, old, operator } = await halfway();
    await operator.kill();
    await eventually(() => pool.living().length === 2, 30_000);
    expect([pool.living(), pool.lostJobs()]).toEqual([old, []]);
    await pool.end();
  });

  test('that was killed is finished by a second run, begun at once', async ({ expect }) => {
    const { pool, operator, expectAllNew } = await halfway();
    await operator.kill();
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0'])).toMatchObject({ code: 0 });
    expect(pool.lostJobs()).toEqual([]);
    await expectAllNew(expect);
  });

  test('rides out a lost connection', async ({ expect }) => {
    const proxy = await startProxy(broker.server.port);
    const { pool, operator, expectAllNew } = await halfway(broker.urlFor(proxy.port));
    await eventually(() => /settl/.test(operator.stdout + operator.stderr));
    proxy.dropConnections();
    expect([await operator.exited, operator.stdout]).toEqual([0, expect.any(String)]);
    expect(pool.lostJobs()).toEqual([]);
    await expectAllNew(expect);
  });

  test('goes on when its target dies by itself', async ({ expect }) => {
    const { pool, old, operator, expectAllNew } = await halfway();
    process.kill(Math.min(...old), 'SIGKILL');
    expect([await operator.exited, pool.started().length]).toEqual([0, 4]);
    await expectAllNew(expect);
  });

  test('keeps a second operator out', async ({ expect }) => {
    const pool = await startPollers(broker.url, { manner: 'graceful', flags: ['--settle', '60'] });
    const first = startHivetop(['restart', ...pool.target, '-y', '--watch', '0']);
    await eventually(() => pool.started().length === 3);
    const second = await hivetop(['restart', ...pool.target, '-y', '--watch', '0']);
    expect([second.code, second.stdout + second.stderr]).toEqual([2, expect.stringContaining(`pid ${first.pid}`)]);
    expect([pool.started().length, pool.living().length]).toEqual([3, 3]);
    await Promise.all([first.kill(), pool.end()]);
  });

  test('with --stop-first never runs more than the count, and stops at a broken deploy', async ({ expect }) => {
    const pool = await startPollers(broker.url, { manner: 'graceful', flags: ['--stop-first'] });
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0'])).toMatchObject({ code: 0 });
    const events = pool.stderr.match(/: (started|stopped)/g).map((event) => event.slice(2));
    expect(events).toEqual(['started', 'started', 'stopped', 'started', 'stopped', 'started']);

    pool.deploy('broken');
    const kept = Math.max(...pool.living());
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0'])).toMatchObject({ code: 1 });
    expect([isAlive(kept), pool.lostJobs()]).toEqual([true, []]);

    pool.deploy('ok');
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0'])).toMatchObject({ code: 0 });
    expect(pool.living()).toHaveLength(2);
    await pool.end();
  });
});

test.concurrent.for([
  ['Redis', 'is emptied', (server) => redisClient(server).flushall()],
  ['Redis', 'restarts', (server) => server.restart()],
  ['Mosquitto', 'restarts', (server) => server.restart()],
])('a draining worker is not taken for gone when %s %s', async ([kind, , mishap], { expect }) => {
  const { server, url } = await brokers[kind]();
  const pool = await startPollers(url, { manner: 'deaf', count: 1 });
  const operator = startHivetop(['restart', ...pool.target, '--timeout', '8', '--assume-drains', '-y', '--watch', '0']);
  await eventually(() => pool.stderr.includes('stopping'));
  await eventually(async () => (await pool.top()).workers.some(({ state }) => state === 'draining'));
  await mishap(server);
  expect([await operator.exited, operator.stdout + operator.stderr]).toEqual([
    1,
    expect.stringContaining('has not drained'),
  ]);
  await pool.end();
});
