import { topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { describeTruth, slots } from '../support/truth.ts';
import { printingWorkersInGuest } from '../test-host/printing-workers.ts';
import { keepers } from './keepers.ts';

for (const [name, startKeeper] of Object.entries(keepers)) {
  describeTruth(name, async () => {
    const { command, cwd, submit } = await printingWorkersInGuest();
    const patterns = { ok: '^finished', fail: '^failed', start: '^begin' };
    const { source } = await (await startKeeper()).keep({
      name: 'mail',
      command,
      cwd,
      count: slots,
      hostNetwork: true,
      patterns,
    });
    const running = async () =>
      (await topJson(source, '--window', '0')).workers.filter(({ state }) => state === 'running');
    await eventually(async () => (await running()).length === slots, 120_000);
    return {
      sources: [source],
      submit,
      workers: slots,
      gives: ['jobsPerSec', 'errorsPerSec', 'loadPercent', 'workers'],
    };
  });
}
