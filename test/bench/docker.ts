import { join } from 'node:path';
import { fleetOnce, hasRunning } from '../containers/app.ts';
import { startDocker } from '../containers/keepers.ts';
import { hivetopBin } from '../support/cli.ts';
import { onCleanup } from '../support/processes.ts';
import { openHivetop, startInTerminal } from '../support/terminal.ts';
import boot from '../test-host/boot.ts';
import { toolsPath } from '../test-host/guest.ts';
import { type Result, timeCommands } from './measure.ts';
import { steadyCpu } from './shared/watching.ts';

/** The emulated guest cannot start several hundred in reasonable time. */
const count = 10;

export async function run(): Promise<Result[]> {
  onCleanup(await boot());
  const { env, keep } = await startDocker();
  const { source } = await keep({ name: 'mail', command: ['sleep', '1000'], count, hostNetwork: true });
  await fleetOnce(source, hasRunning(count));
  const [top, docker] = [[process.execPath, hivetopBin, 'top', '--json', source], join(toolsPath, 'docker')];
  const commands = [top, [docker, 'stats', '--no-stream'], [...top, '--window', '0'], [docker, 'ps']];
  const [withCpu, stats, listing, ps] = timeCommands(commands, { runs: 3, env });

  const screens = [openHivetop([source]), startInTerminal(docker, ['stats'], { env })];
  await Promise.all(screens.map((screen) => screen.waitFor('mail', 60_000)));
  const [ours, value] = await steadyCpu(screens.map(({ pid }) => pid));
  return [
    {
      work: `Docker top --json with CPU, ${count} containers`,
      unit: 'ms',
      ours: withCpu,
      peer: { name: 'docker stats --no-stream', value: stats },
    },
    {
      work: `Docker top --json --window 0, ${count} containers`,
      unit: 'ms',
      ours: listing,
      peer: { name: 'docker ps', value: ps },
    },
    { work: `CPU while watching ${count} containers`, unit: '%', ours, peer: { name: 'docker stats', value } },
  ];
}
