import { describeTruth, slots } from '../support/truth.ts';
import { printingWorkersInGuest } from '../test-host/printing-workers.ts';
import { execLine, patterns, systemManager, uniqueName } from './support.ts';

describeTruth('systemd', async () => {
  const { cwd, command, submit } = await printingWorkersInGuest();
  const settings = { ExecStart: execLine(command), WorkingDirectory: cwd };
  const unit = await systemManager().keep(uniqueName('mail'), settings, slots);
  const gives = ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'];
  // While other phases start their units, the guest falls behind with its jobs.
  return { sources: [unit.url(patterns)], submit, workers: slots, gives, lagMs: 20_000 };
});
