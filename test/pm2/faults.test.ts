import { describeFaults } from '../support/faults.ts';
import { startSshd } from '../support/sshd.ts';
import { nodeApp, startPm2 } from './support.ts';

// pm2 has only sockets, so the link that fails is that of SSH.
describeFaults('pm2 through SSH', async () => {
  const { script, cwd } = nodeApp({ jobMs: 200 });
  const [server, sshd] = await Promise.all([
    startPm2([{ name: 'mail', script, cwd, instances: 2, exec_mode: 'fork' }]),
    startSshd(),
  ]);
  return { server, port: sshd.port, url: (port) => `${server.url}?ok=^finished&ssh=${sshd.host}:${port}`, rate: 10 };
});
