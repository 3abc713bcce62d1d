import { describeFaults } from '../support/faults.ts';
import { startPool } from '../support/supervisord.ts';

describeFaults('Supervisord', async () => {
  const { server } = await startPool({ seconds: 0.1 });
  return { server, url: (port) => `supervisor://127.0.0.1:${port}?ok=^finished`, rate: 19 };
});
