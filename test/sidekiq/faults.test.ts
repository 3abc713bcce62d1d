import { describeFaults } from '../support/faults.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';

describeFaults('Sidekiq', async () => {
  const server = await startRedis();
  const app = sidekiqApp(server);
  await app.start();
  app.feed(20);
  return { server, url: (port) => `redis://127.0.0.1:${port}`, rate: 20, steadyMs: 45_000 };
});
