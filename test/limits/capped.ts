import { once } from 'node:events';
import { hivetopBin } from '../support/cli.ts';
import { start } from '../support/processes.ts';

/** The built program, which dies past 256 MiB of heap or 15 s of CPU. CPU time does not depend on the machine's load. */
export function startCapped(args, options = {}) {
  const command = [process.execPath, '--max-old-space-size=256', hivetopBin, ...args];
  return start('prlimit', ['--cpu=15', ...command], { stdio: ['ignore', 'pipe', 'pipe'], ...options });
}

export async function capped(args, options) {
  const run = startCapped(args, options);
  await once(run.child, 'close');
  return { code: await run.exited, stdout: run.stdout, stderr: run.stderr };
}

export const mib = 2 ** 20;

export const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
