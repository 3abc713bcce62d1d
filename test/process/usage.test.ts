import { expect, test } from 'vitest';
import { processTable, psTable } from '../../src/process/process-table.ts';
import { ProcessSampler, readProcess } from '../../src/process/processes.ts';
import { sleep } from '../../src/time.ts';
import { eventually, start } from '../support/processes.ts';

test.each([
  ['/proc', processTable],
  ['ps', psTable],
])("%s gives a process's start, command, memory and children", async (_, openTable) => {
  const shell = start('sh', ['-c', 'perl -e \'$| = 1; $0 = "a) b"; $x = "x" x 50e6; print "up"; sleep\'; true']);
  const before = Date.now();
  await eventually(() => shell.stdout);
  const { startedAt, command } = readProcess(shell.pid, openTable());
  expect(Math.abs(startedAt - before)).toBeLessThan(3000);
  expect(command).toMatch(/^sh -c perl/);
  const usage = new ProcessSampler(openTable).sample([shell.pid]).get(shell.pid);
  expect(usage).toMatchObject({ cpuPercent: null, childPids: [expect.any(Number)] });
  expect(usage.memoryBytes).toBeGreaterThan(50e6);
  await shell.kill();
  expect(readProcess(shell.pid, openTable())).toBeNull();
});

test('the CPU of short-lived children is counted exactly once', async () => {
  const burn = `perl -e 'while (1) { my @t = times; last if $t[0] + $t[1] >= 0.2 }'`;
  const shell = start('sh', ['-c', `read go; for n in 1 2 3 4 5 6; do ${burn}; done; echo done; read end`]);
  const sampler = new ProcessSampler();
  sampler.sample([shell.pid]);
  let [seconds, last] = [0, performance.now()];
  shell.child.stdin.write('\n');
  for (let finished = false; !finished; ) {
    finished = shell.stdout !== '';
    await sleep(250);
    const { cpuPercent } = sampler.sample([shell.pid]).get(shell.pid);
    seconds += (cpuPercent * (performance.now() - last)) / 100_000;
    last = performance.now();
  }
  expect(seconds).toBeGreaterThan(1.05);
  expect(seconds).toBeLessThan(1.45);
});

test('memory that forks share counts once, or is marked as a bound', async () => {
  const code = '$x = "x"; $x x= 100 * 2**20; for (1 .. 8) { fork or sleep } syswrite STDOUT, "up"; sleep';
  const master = start('perl', ['-e', code]);
  await eventually(() => master.stdout);
  const usage = new ProcessSampler().sample([master.pid]).get(master.pid);
  expect(usage).toMatchObject({ bounds: undefined, childPids: { length: 8 } });
  expect(usage.memoryBytes / 2 ** 20).toBeGreaterThan(100);
  expect(usage.memoryBytes / 2 ** 20).toBeLessThan(120);
  // Nor does ps tell the time of children that have ended, as those of a worker that forks for each job.
  const { bounds } = new ProcessSampler(psTable).sample([master.pid]).get(master.pid);
  expect(bounds).toEqual({ memoryBytes: 'atMost', cpuPercent: 'atLeast' });
  await master.kill();
});
