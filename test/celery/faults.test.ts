import { celeryApp } from '../support/celery.ts';
import { describeFaults } from '../support/faults.ts';
import { startRedis } from '../support/servers.ts';

describeFaults('Celery', async () => {
  const server = await startRedis();
  let worker;
  /** Celery's client gives up when Redis is away, and a 5.2 worker that has reconnected may take no more tasks. */
  async function work() {
    await worker?.kill();
    const app = celeryApp(server);
    [worker] = await Promise.all([app.start('-c', 2, '-E'), app.send('work', [0])]);
    app.feed(10);
  }
  await work();
  return { server, url: (port) => `redis://127.0.0.1:${port}`, rate: 10, steadyMs: 60_000, afterRestart: work };
});
