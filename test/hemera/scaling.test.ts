import { expect, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startControlled, startFleet } from './fleet.ts';

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test.each([false, true])('scales up, down and to none, beside another service (remote: %s)', async (remote) => {
  const { add, nats, url, run, members, forkPids } = await startControlled(1, { remote });
  await add({ fixture: 'controlplane', topics: ['store'], controlplane: 'store' });
  expect(await run('scale', '--count', 5)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('math has 5 instances'),
  });
  expect(await members()).toHaveLength(5);
  const { services } = await topJson(url);
  expect(services[0].facts.Forks.split(', ').map(Number).sort()).toEqual(forkPids().sort());

  expect(await run('scale', '--count', 4)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('requests in flight will be lost'),
  });
  expect((await run('scale', '--count', 4, '--allow-downtime')).code).toBe(0);
  expect(await members()).toHaveLength(4);

  const down = await run('scale', '--count', 0, '--allow-downtime');
  expect(down).toMatchObject({ code: 0, stdout: expect.stringContaining('It keeps 1 instance') });
  expect([(await members()).length, (await nats.members('store')).length]).toEqual([1, 1]);
  expect(await run('scale', '--count', 0, '--allow-downtime')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('cannot stop'),
  });
});

test.each([false, true])('kills a fork by pid, and never the parent (remote: %s)', async (remote) => {
  const { run, parent, members, forkPids } = await startControlled(3, { remote });
  const [older, newer] = await eventually(() => forkPids().length === 2 && forkPids());
  const kill = (pid, ...args) => run('worker kill', '--pid', pid, ...args);
  expect(await kill(parent.pid, '--allow-downtime')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('only its own forks'),
  });
  expect((await kill(newer)).code).toBe(2);
  expect((await kill(newer, '--allow-downtime', '--read-only')).code).toBe(2);
  expect(await members()).toHaveLength(3);
  expect((await kill(newer, '--allow-downtime')).code).toBe(0);
  expect(await members()).toHaveLength(2);
  await eventually(() => !isAlive(newer) && isAlive(older));
});

test('a remote row has a pid only where no other can be its own', async () => {
  const { url, run, forkPids } = await startControlled(2, { remote: true });
  const pids = async () => (await topJson(url)).workers.flatMap(({ pid }) => pid ?? []);
  expect(await pids()).toEqual(forkPids());
  await run('scale', '--count', 3);
  expect(await pids()).toEqual([]);
});

test('a plugin whose name is no topic is found through hemera-stats, or named in the URL', async () => {
  expect(await (await startControlled(2, { controlplane: 'calc', stats: true })).members()).toHaveLength(2);
  const { run, url, members } = await startControlled(1, { controlplane: 'calc' });
  expect(await run('scale', '--count', 2)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('?controlplane=NAME'),
  });
  expect(
    (await hivetop(['scale', `${url}&controlplane=calc`, '--service', 'math', '--count', '2', '--yes'])).code,
  ).toBe(0);
  expect(await members()).toHaveLength(2);
});

test('a success that the plugin reports is not believed when no instance comes', async () => {
  const { run, deploy, members } = await startControlled(1);
  deploy('never serves');
  expect(await run('scale', '--count', 2)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/reported the new pid \d+, and no new instance/),
  });
  expect(await members()).toHaveLength(1);
});

test('a request to scale up that gets no answer is not sent again', async () => {
  const { run, deploy, parent } = await startControlled(1);
  deploy('dies at once');
  expect(await run('scale', '--count', 2)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('did not answer scaleUp'),
  });
  expect(parent.stdout.match(/dying/g)).toHaveLength(1);
});

test('without the plugin, every action is refused and says why', async () => {
  const { nats, add } = await startFleet();
  const { pid } = await add();
  for (const words of ['scale --count 2', 'restart', `worker kill --pid ${pid}`]) {
    const { code, stderr } = await hivetop([
      ...words.split(' '),
      nats.url,
      '--service',
      'math',
      '--yes',
      '--allow-downtime',
    ]);
    expect([code, stderr]).toEqual([2, expect.stringContaining('controlplane plugin')]);
  }
});
