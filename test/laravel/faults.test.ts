import { describeFaults } from '../support/faults.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { startRedis } from '../support/servers.ts';

// Laravel has no rates in Redis, so the steady figure is a backlog that outlasts a restart of the server.
describeFaults('Laravel', async () => {
  const server = await startRedis(['--appendonly', 'yes', '--appendfsync', 'always']);
  await createLaravelApp({ redisPort: server.port }).push({ count: 20 });
  const read = ({ queues }) => queues[0]?.waiting ?? 0;
  return { server, url: (port) => `redis://127.0.0.1:${port}`, rate: 20, read };
});
