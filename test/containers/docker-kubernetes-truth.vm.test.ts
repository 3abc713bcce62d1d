import { beforeAll, vi } from 'vitest';
import { describeTruth, slots } from '../support/truth.ts';
import { printingWorkersInGuest } from '../test-host/printing-workers.ts';
import { fleetOnce, hasRunning } from './app.ts';
import { keepers } from './keepers.ts';

const phases = 5;
vi.setConfig({ maxConcurrency: 2 * phases });

async function startSystem(keeper) {
  const { command, cwd, submit } = await printingWorkersInGuest();
  const patterns = { ok: '^finished', fail: '^failed', start: '^begin' };
  const { source } = await keeper.keep({ name: 'mail', command, cwd, count: slots, hostNetwork: true, patterns });
  await fleetOnce(source, hasRunning(slots));
  return { sources: [source], submit, workers: slots, gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'] };
}

for (const [name, startKeeper] of Object.entries(keepers)) {
  let systems;
  // Starting containers would take the guest's cores from the workers that are being measured.
  beforeAll(async () => {
    const keeper = await startKeeper();
    systems = await Promise.all(Array.from({ length: phases }, () => startSystem(keeper)));
  });
  describeTruth(name, () => systems.pop());
}
