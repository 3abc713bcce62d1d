import { expect, onTestFinished, test } from 'vitest';
import { topJson } from '../support/cli.ts';
import { startControlled } from './fleet.ts';

// A request to scale up reaches the parent by chance, so the number of forks that a restart takes varies widely.
test.each([false, true])(
  'every fork is replaced by one of the parent, and the count never drops (remote: %s)',
  { timeout: 240_000 },
  async (remote) => {
    const { add, url, run, members } = await startControlled(3, { remote });
    await add({ fixture: 'controlplane', callsPerSec: 20 });
    const counts = [];
    const counter = setInterval(async () => counts.push((await members()).length), 100);
    onTestFinished(() => clearInterval(counter));
    const before = await members();
    // With two forks a process, the parent is at its limit for at least one of the two steps.
    const { code, stdout, stderr } = await run('restart', '--allow-downtime', '--watch=0');
    expect(code, stdout + stderr).toBe(0);
    const after = await members();
    expect([after.length, after.filter((id) => before.includes(id))]).toEqual([3, [Math.min(...before)]]);
    expect(Math.min(...counts)).toBe(3);
    const { workers } = await topJson(url);
    expect(workers.filter(({ facts }) => facts['Its forks']).map(({ facts }) => facts)).toMatchObject([
      { Role: 'parent', 'Its forks': expect.stringMatching(/^\d+, \d+$/) },
    ]);
  },
);
