import { createBullQueue } from '../support/bullmq.ts';
import { describeFaults } from '../support/faults.ts';
import { startRedis } from '../support/servers.ts';

describeFaults('BullMQ', async () => {
  const server = await startRedis();
  const mail = await createBullQueue(server);
  // The limit keeps the worker from racing through what piles up while the server is away.
  await mail.startWorker({ limiter: { max: 3, duration: 100 } });
  mail.feed(20, { opts: { removeOnComplete: true } });
  return { server, url: (port) => `redis://127.0.0.1:${port}`, rate: 20 };
});
