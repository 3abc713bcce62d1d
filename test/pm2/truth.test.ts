import { describeTruth, printingWorkers, slots } from '../support/truth.ts';
import { appFor, startPm2 } from './support.ts';

describeTruth('pm2', async () => {
  const { command, submit } = printingWorkers();
  const server = await startPm2([appFor('mail', command, { instances: slots, exec_mode: 'fork' })]);
  const sources = [`${server.url}?start=begin&ok=finished&fail=failed`];
  return { sources, submit, workers: slots, gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'] };
});
