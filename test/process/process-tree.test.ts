import { expect, test } from 'vitest';
import { processTable } from '../../src/process/process-table.ts';
import { ProcessSampler } from '../../src/process/processes.ts';
import { eventually, start } from '../support/processes.ts';

test('a child that comes later is found, its threads are not counted, and it is dropped when it has gone', async () => {
  const node = `${process.execPath} -e 'console.log(process.pid); setTimeout(() => {}, 1e6)'`;
  const shell = start('sh', ['-c', `read go; ${node}; echo gone; read end`]);
  const sampler = new ProcessSampler();
  const children = () => sampler.sample([shell.pid]).get(shell.pid).childPids;
  expect(children()).toEqual([]);
  shell.child.stdin.write('\n');
  const pid = await eventually(() => children() && Number.parseInt(shell.stdout, 10));
  expect(children()).toEqual([pid]);
  expect(processTable().stat(pid)).toMatchObject({ parent: shell.pid, group: shell.pid, zombie: false });
  process.kill(pid);
  await eventually(() => shell.stdout.includes('gone'));
  expect(children()).toEqual([]);
});
