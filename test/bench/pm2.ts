import { appFor, pm2Bin, startPm2 } from '../pm2/support.ts';
import { hivetopBin } from '../support/cli.ts';
import { startInTerminal } from '../support/terminal.ts';
import { cpuPercents, type Result, timeCommands } from './measure.ts';

const settleMs = 8000;
const seconds = 10;

async function measure(count: number): Promise<Result[]> {
  const settings = { instances: 10, exec_mode: 'fork' };
  const apps = Array.from({ length: count / 10 }, (_, at) => appFor(`service-${at}`, ['sleep', '1000'], settings));
  const server = await startPm2(apps);
  const top = [process.execPath, hivetopBin, 'top', '--json', '--window', '0', server.url];
  const [ours, jlist] = timeCommands([top, [process.execPath, pm2Bin, 'jlist']], { runs: 5, env: server.env });

  /** One after the other, since each makes work for the daemon. */
  async function watch(args: readonly string[]): Promise<number[]> {
    const screen = startInTerminal(process.execPath, args, { env: server.env });
    await screen.waitFor('service-', 30_000);
    await new Promise((resolve) => setTimeout(resolve, settleMs));
    const percents = await cpuPercents([screen.pid, server.pid], seconds);
    screen.child.kill();
    return percents;
  }
  const [watching, daemon] = await watch([hivetopBin, server.url]);
  const [monit, monitDaemon] = await watch([pm2Bin, 'monit']);
  await server.kill();
  return [
    { work: `pm2 top --json, ${count} processes`, unit: 'ms', ours, peer: { name: 'pm2 jlist', value: jlist } },
    {
      work: `CPU while watching ${count} processes, the daemon's included`,
      unit: '%',
      ours: watching + daemon,
      peer: { name: 'pm2 monit', value: monit + monitDaemon },
    },
  ];
}

export async function run(): Promise<Result[]> {
  return [...(await measure(10)), ...(await measure(300))];
}
