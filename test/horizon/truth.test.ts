import { createHorizonApp } from '../support/horizon.ts';
import { describeTruth, slots } from '../support/truth.ts';

describeTruth('Horizon', async () => {
  const app = await createHorizonApp({ supervisors: { 'supervisor-1': { maxProcesses: slots, sleep: 0.1 } } });
  const submit = await app.producer();
  await app.startMaster();
  return {
    sources: [app.url],
    submit,
    workers: slots,
    gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'],
  };
});
