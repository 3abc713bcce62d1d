import { expect, onTestFinished, test, vi } from 'vitest';
import { eventually } from '../support/processes.ts';
import { startControlled } from './fleet.ts';

// A request to scale up reaches the parent by chance, so some restarts take many tries.
vi.setConfig({ testTimeout: 240_000 });

/** A restart under load, at the moment when its first replacement is up. */
async function halfway(count, setup) {
  const fleet = await startControlled(count, setup);
  await fleet.add({ fixture: 'controlplane', callsPerSec: 20 });
  const [parent, ...oldForks] = await fleet.members();
  const counts = [];
  const counter = setInterval(
    () =>
      fleet.members().then(
        ({ length }) => counts.push(length),
        () => {},
      ),
    50,
  );
  onTestFinished(() => clearInterval(counter));
  const restart = fleet.begin('restart', '--allow-downtime', '--watch=0');
  await eventually(() => restart.stdout.includes('settling'), 120_000);
  const oldOnesLeft = async () =>
    (await fleet.members()).filter((id) => id === parent || oldForks.includes(id)).length - 1;
  return { ...fleet, restart, oldOnesLeft, fewest: () => Math.min(...counts) };
}

test('hivetop killed halfway leaves one fork too many, and a second run finishes the work', async () => {
  const { restart, run, members, oldOnesLeft, fewest } = await halfway(2);
  await restart.kill();
  expect(await members()).toHaveLength(3);
  expect(await run('restart', '--allow-downtime', '--watch=0')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('left it over'),
  });
  expect([await oldOnesLeft(), (await members()).length, fewest()]).toEqual([0, 2, 2]);
});

test('a fork that an interrupted restart left is not taken for one too many once another has gone', async () => {
  const { restart, run, members, forkPids } = await halfway(2);
  await restart.kill();
  process.kill(forkPids()[0], 'SIGKILL');
  await eventually(async () => (await members()).length === 2);
  const { code, stdout } = await run('restart', '--allow-downtime', '--dry-run');
  expect([code, stdout.includes('left it over')]).toEqual([0, false]);
});

test('a connection lost halfway is made anew, and the restart goes on', async () => {
  const { restart, relay, members, oldOnesLeft, fewest } = await halfway(2, { remote: true });
  relay.dropConnections();
  expect(await restart.exited, restart.stdout).toBe(0);
  expect([await oldOnesLeft(), (await members()).length, fewest()]).toEqual([0, 2, 2]);
});

test('a broker that restarts halfway is not taken for a finished restart', async () => {
  const { restart, nats, run, members, forkPids } = await halfway(2);
  await nats.restart();
  expect(await restart.exited, restart.stdout).toBe(1);
  expect(process.kill(forkPids()[0], 0)).toBe(true);
  await eventually(async () => (await members()).length >= 2);
  expect(await run('restart', '--allow-downtime', '--watch=0')).toMatchObject({ code: 0 });
  expect(() => process.kill(forkPids()[0], 0)).toThrow();
});

test('a fork that dies before its turn is replaced all the same', async () => {
  const { restart, members, forkPids, oldOnesLeft } = await halfway(3);
  const [older, newer] = forkPids();
  // The fork whose turn it is goes too, as it may be the other's child.
  for (const pid of [newer, older]) process.kill(pid, 'SIGKILL');
  expect(await restart.exited, restart.stdout).toBe(0);
  expect([await oldOnesLeft(), (await members()).length]).toEqual([0, 3]);
});

test('two operators at once leave a fork too many, and never one too few', async () => {
  const { restart, run, members, oldOnesLeft, fewest } = await halfway(2);
  await Promise.all([run('restart', '--allow-downtime', '--watch=0'), restart.exited]);
  expect([await oldOnesLeft(), fewest()]).toEqual([0, 2]);
  expect((await members()).length).toBeLessThanOrEqual(4);
});
