import { hivetopBin, topJson } from '../support/cli.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { openHivetop } from '../support/terminal.ts';
import { patienceMs, systemManager, uniqueName } from '../systemd/support.ts';
import boot from '../test-host/boot.ts';
import { cpuPercents, type Result, timeCommands } from './measure.ts';

/** Both sides log in anew through SSH. The emulated guest cannot list several hundred units in reasonable time. */
async function measure(count: number): Promise<Result[]> {
  const unit = await systemManager().keep(uniqueName('mail'), { ExecStart: 'sleep 1000' }, count);
  await eventually(async () => (await topJson(unit.url())).totals.workers === count, patienceMs);
  const top = [process.execPath, hivetopBin, 'top', '--json', '--window', '0', unit.url()];
  const fields = 'Id,ActiveState,MainPID,NRestarts,CPUUsageNSec,MemoryCurrent';
  const show = ['ssh', '-o', 'ControlPath=none', 'guest', `systemctl show '${unit.name}@*' -p ${fields}`];
  const [ours, value] = timeCommands([top, show], { runs: 3 });

  const dashboard = openHivetop([unit.url()]);
  await dashboard.waitFor(unit.name, 60_000);
  await new Promise((resolve) => setTimeout(resolve, 8000));
  const [watching] = await cpuPercents([dashboard.pid], 15);
  dashboard.child.kill();
  await unit.end();
  return [
    {
      work: `systemd top --json through SSH, ${count} units`,
      unit: 'ms',
      ours,
      peer: { name: 'systemctl show', value },
    },
    { work: `CPU while watching ${count} units`, unit: '%', ours: watching },
  ];
}

export async function run(): Promise<Result[]> {
  onCleanup(await boot());
  return [...(await measure(10)), ...(await measure(40))];
}
