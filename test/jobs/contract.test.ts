import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hivetop, jsonLines } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { secret, startSystem, systemNames, tagged, tags } from './systems.ts';

const sorted = (numbers) => numbers.map(Number).sort((a, b) => a - b);
const isJunk = (tag) => tag % 10 === 7;
const junk = ['-q', 'mail', '--args', tagged('\\d+7')];

describe.concurrent.each(systemNames)('%s', (name) => {
  test('a job is found in any state, by argument or id, with its secret masked', async () => {
    const system = await startSystem(name);
    await system.add('waiting', tags(0, 1500));
    await system.add('delayed', tags(2000, 1200));
    if (!system.lacksFailed) await system.add('failed', tags(4000, 1100));

    const found = await system.list('find', '--args', tagged('(701499|703100|705099)'));
    expect(found).toHaveLength(system.lacksFailed ? 2 : 3);
    expect(JSON.stringify(found)).not.toContain(secret);
    expect(await system.tagsIn('find', '-m', '701499')).toContain(701_499);
    expect(await system.list('find', '--id', found[1].id, '--show-secrets')).toMatchObject([
      { queue: 'mail', arguments: expect.stringContaining(secret) },
    ]);
    expect(await system.tagsIn('waiting')).toEqual(tags(0, 1500));
    const cut = await hivetop(system.words('delayed', '--limit', 5, '--json'));
    expect([JSON.parse(cut.stdout).length, cut.stderr]).toEqual([5, expect.stringContaining('there may be more')]);
    expect((await hivetop(system.words('delayed'))).stdout).toMatch(/^1,200 +mail /m);
  });

  test('a delete keeps the order of the rest, and its undo brings each job back once, in its state', async () => {
    const system = await startSystem(name);
    const sets = system.lacksFailed ? ['waiting', 'delayed'] : ['waiting', 'delayed', 'failed'];
    for (const [at, set] of sets.entries()) await system.add(set, tags(2000 * at, 1200));
    const states = sets.flatMap((set) => ['--state', set]);

    const blocked = join(tempDir(), 'file');
    writeFileSync(blocked, '');
    const refused = await hivetop(system.words('delete', ...junk, ...states, '-y'), {
      env: { XDG_STATE_HOME: blocked },
    });
    expect(refused.stderr).toMatch(/cannot write the undo file.*nothing was deleted/);

    const { code, stdout, last } = await system.act('delete', ...junk, ...states);
    expect([code, last.text]).toEqual([0, expect.stringContaining(`deleted ${120 * sets.length} of`)]);
    expect(JSON.stringify(jsonLines(stdout)[0].lines)).toContain(last.backup);
    expect(stdout).not.toContain(secret);
    expect(statSync(last.backup).mode & 0o077).toBe(0);
    expect(await system.tagsIn('waiting')).toEqual(tags(0, 1200).filter((tag) => !isJunk(tag)));

    for (const _ of [1, 2]) expect((await system.act('restore', '--file', last.backup)).code).toBe(0);
    for (const [at, set] of sets.entries()) expect(sorted(await system.tagsIn(set))).toEqual(tags(2000 * at, 1200));
  });

  test('with a worker and a producer on the queue, every job that is not deleted runs exactly once', async () => {
    const system = await startSystem(name);
    await system.add('waiting', tags(0, 2000));
    await system.add('delayed', tags(8000, 20));
    if (!system.lacksFailed) await system.add('failed', tags(9000, 20));
    const worker = await system.work();
    await eventually(() => system.ran().length > 0);
    let [added, isProducing] = [2000, true];
    const producing = (async () => {
      for (; isProducing && added < 3000; added += 10) {
        await system.add('waiting', tags(added, 10));
        await new Promise((resolve) => setTimeout(resolve, 20));
      }
    })();
    // A backlog that outlasts the start of the command.
    await system.add('waiting', tags(5000, 2000));
    const { last } = await system.act('delete', ...junk, '--state', 'waiting');
    const deleted = Number(/deleted (\d+) of/.exec(last.text)[1]);
    expect(deleted).toBeGreaterThan(0);
    expect((await system.act('promote', '-q', 'mail', '--all')).last.text).toBe('promoted 20 of 20 jobs');
    if (!system.lacksFailed) {
      expect((await system.act('retry', '-q', 'mail', '--all', '-n', 5)).last.text).toBe('retried 5 of 5 jobs');
      expect((await system.act('retry', '--args', '709')).last.text).toBe('retried 15 of 15 jobs');
    }
    isProducing = false;
    await producing;

    const all = [
      ...tags(0, added),
      ...tags(5000, 2000),
      ...tags(8000, 20),
      ...(system.lacksFailed ? [] : tags(9000, 20)),
    ];
    await eventually(() => system.ran().length >= all.length - deleted, 150_000);
    expect(sorted(system.ran()).filter((tag) => !isJunk(tag))).toEqual(all.filter((tag) => !isJunk(tag)));
    await system.act('restore', '--file', last.backup);
    await eventually(() => system.ran().length >= all.length);
    await worker.kill();
    expect(sorted(system.ran())).toEqual(all);
  }, 240_000);
});
