import { describeTruth, slots } from '../support/truth.ts';
import { printingWorkersInGuest } from '../test-host/printing-workers.ts';
import { execLine, patterns, systemManager, uniqueName } from './support.ts';

describeTruth('systemd', async () => {
  const { cwd, command, submit } = await printingWorkersInGuest();
  const settings = { ExecStart: execLine(command), WorkingDirectory: cwd };
  const unit = await systemManager().keep(uniqueName('mail'), settings, slots);
  const gives = ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'];
  return { sources: [unit.url(patterns)], submit, workers: slots, gives };
});
