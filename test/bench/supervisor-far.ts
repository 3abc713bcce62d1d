import { appendFileSync } from 'node:fs';
import { hivetop } from '../support/cli.ts';
import { links, startProxy } from '../support/proxy.ts';
import { ledgerWorker, startSupervisord } from '../support/supervisord.ts';
import type { Result } from './measure.ts';

/** Ten busy workers, each with 1 MB of earlier output, over each slow link. */
export async function run(): Promise<Result[]> {
  const work = { command: ledgerWorker().command, numprocs: 10, redirect_stderr: true };
  const server = await startSupervisord({ work });
  for (const slot of await server.slots()) appendFileSync(slot.stdout_logfile, `${'x'.repeat(99)}\n`.repeat(10_000));
  const results: Result[] = [];
  for (const [name, link] of Object.entries(links)) {
    const url = `supervisor://127.0.0.1:${(await startProxy(server.port, link)).port}?host=far-1&ok=^finished`;
    for (const [command, target] of [
      ['top --json', 8],
      ['check', 8],
      ['logs', 8],
      ['restart --all --assume-drains --dry-run', undefined],
    ] as const) {
      const began = performance.now();
      const { code, stderr } = await hivetop([...command.split(' '), url]);
      if (code !== 0) throw new Error(`${command} exited with ${code}: ${stderr}`);
      const ours = (performance.now() - began) / 1000;
      results.push({
        work: `Supervisord at ${name}: ${command.replace(/ --all.*/, ' preview')}`,
        unit: 's',
        ours,
        target,
      });
    }
  }
  return results;
}
