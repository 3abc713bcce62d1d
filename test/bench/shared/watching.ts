import { setTimeout as sleep } from 'node:timers/promises';
import { hivetopBin } from '../../support/cli.ts';
import { openHivetop } from '../../support/terminal.ts';
import { bareNode, cpuPercents, type Result, timeCommands } from '../measure.ts';

/** Until then, the program is still compiling and reading its histories. */
export const settleMs = 20_000;

/** Percent of a core that each of these uses, beginning with a dashboard that has just opened. */
export async function steadyCpu(pids: readonly number[]): Promise<number[]> {
  await sleep(settleMs);
  return cpuPercents(pids, 30);
}

/** `top --json` without the wait for rates, above bare Node. */
export function timeTop(work: string, url: string): Result {
  const top = [process.execPath, hivetopBin, 'top', '--json', '--window', '0', url];
  const [ours, node] = timeCommands([top, bareNode], { runs: 7 });
  return { work: `${work}: top --json above bare Node`, unit: 'ms', ours: ours - node };
}

/** What the open dashboard costs, in its own process and in the server's. `shown` is text to wait for. */
export async function watchingCpu(work: string, url: string, shown: string, server): Promise<Result[]> {
  const dashboard = openHivetop([url]);
  await dashboard.waitFor(shown, 30_000);
  const [ours, servers] = await steadyCpu([dashboard.pid, server.process.pid]);
  dashboard.child.kill();
  return [
    { work: `${work}: CPU while watching`, unit: '%', ours },
    { work: `${work}: the server's CPU, workload included`, unit: '%', ours: servers },
  ];
}
