import { expect, test } from 'vitest';
import { hivetop } from '../support/cli.ts';
import { describeFaults } from '../support/faults.ts';
import { eventually } from '../support/processes.ts';
import { brokers, startPollers, startRun } from './support.ts';

export function describeBrokerFaults(kind) {
  describeFaults(`a pool on ${kind}`, async () => {
    const { server, url, urlFor } = await brokers[kind]();
    await startPollers(url);
    return { server, url: urlFor, rate: 40 };
  });

  test(`a frozen ${kind} does not hold up the workers, and what was dropped is counted`, async () => {
    const { server, url } = await brokers[kind]();
    const code =
      '$SIG{USR1} = sub { print "line $_\\n" for 1 .. 80_000; print "all printed\\n" }; print "up\\n"; sleep while 1';
    const run = startRun(['--name', 'flood', '--to', url, '--', 'perl', '-e', code]);
    await eventually(async () => (await hivetop(['logs', url])).stdout.includes(' up'));
    server.signal('SIGSTOP');
    process.kill(run.living()[0], 'SIGUSR1');
    await eventually(() => run.stdout.endsWith('all printed\n'));
    server.signal('SIGCONT');
    await eventually(async () => /\d log entries were dropped/.test((await hivetop(['top', '--json', url])).stderr));
    await eventually(async () => (await hivetop(['logs', url, '-n', '1'])).stdout.includes('all printed'));
    expect(run.started()).toHaveLength(1);
  });
}
