import { beforeAll, describe } from 'vitest';
import { describeTruth, slots } from '../support/truth.ts';
import { printingWorkersInGuest } from '../test-host/printing-workers.ts';
import { fleetOnce, hasRunning } from './app.ts';
import { keepers } from './keepers.ts';

const phases = 5;

async function startSystem(keeper) {
  const { command, cwd, submit } = await printingWorkersInGuest();
  const patterns = { ok: '^finished', fail: '^failed', start: '^begin' };
  const { source } = await keeper.keep({ name: 'mail', command, cwd, count: slots, hostNetwork: true, patterns });
  await fleetOnce(source, hasRunning(slots));
  return { sources: [source], submit, workers: slots, gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'] };
}

// One after the other, and each with all its containers up first, or the guest's cores would not suffice.
describe.each(Object.keys(keepers))('%s', (name) => {
  let systems;
  beforeAll(async () => {
    const keeper = await keepers[name]();
    systems = await Promise.all(Array.from({ length: phases }, () => startSystem(keeper)));
  });
  describeTruth(name, () => systems.pop());
});
