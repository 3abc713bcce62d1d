import { hivetopBin } from '../support/cli.ts';
import { startSupervisord } from '../support/supervisord.ts';
import { startInTerminal } from '../support/terminal.ts';
import { type Result, timeCommands } from './measure.ts';
import { steadyCpu } from './shared/watching.ts';

async function measure(count: number, cpuTarget?: number): Promise<Result[]> {
  const program = { command: 'sleep 1000', numprocs: 5, startsecs: 0, redirect_stderr: true };
  const programs = Object.fromEntries(Array.from({ length: count / 5 }, (_, at) => [`service-${at}`, program]));
  const server = await startSupervisord(programs, { daemon: { minfds: 4096 } });
  const url = `supervisor://${server.socket}`;
  const top = [process.execPath, hivetopBin, 'top', '--json', '--window', '0', url];
  const [ours, value] = timeCommands([top, ['supervisorctl', '-c', server.config, 'status']], {
    runs: 7,
  });

  const dashboard = startInTerminal(process.execPath, [hivetopBin, url]);
  await dashboard.waitFor('service-', 30_000);
  const [watching, daemon] = await steadyCpu([dashboard.pid, server.process.pid]);
  dashboard.child.kill();
  await server.kill();
  const peer = { name: 'supervisorctl status', value };
  return [
    {
      work: `Supervisord top --json, ${count} processes`,
      unit: 'ms',
      ours,
      peer,
    },
    { work: `CPU while watching ${count} processes`, unit: '%', ours: watching, target: cpuTarget },
    { work: "Supervisord's own CPU meanwhile", unit: '%', ours: daemon },
  ];
}

export async function run(): Promise<Result[]> {
  return [...(await measure(10, 1)), ...(await measure(500))];
}
