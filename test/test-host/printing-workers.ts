import { readFileSync } from 'node:fs';
import { inGuest } from '../matrix/guest.ts';
import { start } from '../support/processes.ts';
import { guest } from './guest.ts';

/** As `printingWorkers` in support/truth.ts, for a keeper in the guest. Run `command` in `cwd`. */
export async function printingWorkersInGuest() {
  const script = readFileSync(new URL('../support/truth-worker.pl', import.meta.url), 'utf8');
  const cwd = await inGuest.makeFolder({ 'worker.pl': script });
  await guest.sh(`mkfifo -m 666 ${cwd}/jobs`);
  const feeder = start('ssh', ['-F', guest.sshConfig, 'guest', `cat 1<>${cwd}/jobs`]);
  return {
    cwd,
    command: ['perl', 'worker.pl', 'jobs'],
    submit: ({ ms, fails }) => feeder.child.stdin.write(`${String(ms).padStart(7, '0')}${Number(fails)}`),
  };
}
