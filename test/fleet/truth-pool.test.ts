import { startRun } from '../pool/support.ts';
import { eventually } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { describeTruth, printingWorkers, slots } from '../support/truth.ts';

describeTruth('a pool', async () => {
  const { url } = await startRedis();
  const { command, submit } = printingWorkers();
  const patterns = ['--start', 'begin', '--ok', 'finished', '--fail', 'failed'];
  const run = startRun(['--name', 'mail', '--count', `${slots}`, '--to', url, ...patterns, '--', ...command]);
  await eventually(() => run.started().length === slots, 40_000);
  return { sources: [url], submit, workers: slots, gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'] };
});
