import { links, startProxy } from '../support/proxy.ts';
import { startSupervisord } from '../support/supervisord.ts';
import { describeTruth, printingWorkers, slots } from '../support/truth.ts';

describeTruth('Supervisord, 150 ms away', async () => {
  const { command, submit } = printingWorkers();
  const server = await startSupervisord({ mail: { command: command.join(' '), numprocs: slots } });
  const { port } = await startProxy(server.port, links['150 ms']);
  const sources = [`supervisor://127.0.0.1:${port}?host=far-1&start=begin&ok=finished&fail=failed`];
  return { sources, submit, workers: slots, gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'] };
});
