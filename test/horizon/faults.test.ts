import { describeFaults } from '../support/faults.ts';
import { createHorizonApp } from '../support/horizon.ts';
import { onCleanup } from '../support/processes.ts';

describeFaults('Horizon', async () => {
  const app = await createHorizonApp({ supervisors: { 'supervisor-1': { sleep: 0.1 } } });
  const submit = await app.producer();
  let master = await app.startMaster();
  // Jobs that piled up during an outage would be a true spike.
  let isSubmitting = false;
  const timer = setInterval(async () => {
    if (isSubmitting || !master) return;
    isSubmitting = true;
    await submit().catch(() => {});
    isSubmitting = false;
  }, 100);
  onCleanup(() => clearInterval(timer));
  return {
    server: app.server,
    url: (port) => `redis://127.0.0.1:${port}`,
    rate: 10,
    async afterRestart() {
      const old = master;
      master = null;
      await old.kill();
      await app.client.flushall();
      master = await app.startMaster();
    },
  };
});
