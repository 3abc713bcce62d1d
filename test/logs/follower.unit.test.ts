import {
  appendFileSync,
  closeSync,
  copyFileSync,
  openSync,
  renameSync,
  rmSync,
  truncateSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DiskFile } from '../../src/process/output/disk-file.ts';
import { FileFollower } from '../../src/process/output/follower.ts';
import { onCleanup, tempDir } from '../support/processes.ts';

test('any writes and numbered rotations are read exactly once', () => {
  const dir = tempDir();
  let count = 0;
  const step = fc.oneof(fc.uint8Array({ minLength: 1, maxLength: 80 }), fc.constantFrom('rotate', 'read'));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 20 }), (steps) => {
      const path = join(dir, `log${count++}`);
      writeFileSync(path, '');
      const file = new DiskFile(path, false);
      file.read(4096, true);
      let copies = 0;
      const got = [];
      for (const next of [...steps, 'read']) {
        if (next === 'rotate') {
          for (let at = copies++; at >= 0; at--) renameSync(at === 0 ? path : `${path}.${at}`, `${path}.${at + 1}`);
          writeFileSync(path, '');
        } else if (next === 'read') got.push(...(file.read(4096, false)?.bytes ?? []));
        else appendFileSync(path, next);
      }
      file.close();
      expect(got).toEqual(steps.flatMap((next) => (typeof next === 'string' ? [] : [...next])));
    }),
  );
});

test('any writes are read exactly once, however often the file is copied and emptied between reads', () => {
  const steps = fc.array(fc.constantFrom('write', 'write', 'read', 'rotate'), { maxLength: 20 });
  const examples = [
    [['write', 'rotate'], 'a'],
    [['write', 'read', 'rotate', 'read', 'write', 'rotate', 'write', 'write'], 'a'],
    [['write', 'read', 'write', 'rotate', 'write', 'rotate'], 'w'],
  ];
  fc.assert(
    fc.property(steps, fc.constantFrom('a', 'w'), (taken, flags) => {
      const path = join(tempDir(), 'app.log');
      const fd = openSync(path, flags);
      const file = new DiskFile(path, false);
      const [written, read] = [[], []];
      let copies = 0;
      file.read(4096, true);
      for (const step of [...taken, 'read']) {
        if (step === 'write') writeSync(fd, `line ${written.push(written.length + 1)}\n`);
        else if (step === 'read') {
          const { bytes = '', gap = null } = file.read(4096, false) ?? {};
          read.push(...(gap ? [gap] : []), ...(String(bytes).match(/\d+/g) ?? []).map(Number));
        } else {
          for (let at = copies++; at > 0; at--) renameSync(`${path}.${at}`, `${path}.${at + 1}`);
          copyFileSync(path, `${path}.1`);
          truncateSync(path);
        }
      }
      file.close();
      closeSync(fd);
      expect(read).toEqual(written);
    }),
    { examples },
  );
});

test('a file that has been copied and not yet emptied is read once', () => {
  const path = join(tempDir(), 'app.log');
  writeFileSync(path, '');
  const file = new DiskFile(path, false);
  onCleanup(() => file.close());
  const read = () => String(file.read(4096, false)?.bytes ?? '');
  read();
  appendFileSync(path, 'first\n');
  copyFileSync(path, `${path}.1`);
  expect(read()).toBe('first\n');
  truncateSync(path);
  appendFileSync(path, 'second\n');
  expect(read()).toBe('second\n');
});

/** A file whose writer keeps it open. */
async function follow(flags = 'a') {
  const path = join(tempDir(), 'app.log');
  const fd = openSync(path, flags);
  writeSync(fd, 'before\n');
  const follower = new FileFollower({ perFile: 4096, total: 4096 });
  onCleanup(() => [closeSync(fd), follower.close()]);
  const read = async () =>
    (await follower.read([{ path }])).flatMap(({ lines, gap }) => (gap ? [gap, ...lines] : lines));
  expect(await read()).toEqual(['before']);
  return { path, read, print: (line) => writeSync(fd, `${line}\n`) };
}

test.each([
  ['renamed', (path) => renameSync(path, `${path}-20270102`)],
  ['renamed, with a new one in its place', (path) => [renameSync(path, `${path}.1`), writeFileSync(path, '')]],
  ['deleted', (path) => rmSync(path)],
])('a writer that carries on in a file that was %s is followed, and then its new file', async (_, rotate) => {
  const { path, read, print } = await follow();
  rotate(path);
  expect(await read()).toEqual([]);
  print('carries on');
  expect(await read()).toEqual(['carries on']);
  print('last');
  appendFileSync(path, 'reopened\n');
  expect((await read()).slice(-2)).toEqual(['last', 'reopened']);
});

test.each(['a', 'w'])('what was copied away before a truncation is read from the copy (mode %s)', async (flags) => {
  const { path, read, print } = await follow(flags);
  print('unread');
  copyFileSync(path, `${path}.1`);
  truncateSync(path);
  print('after, and longer than all that came before');
  expect(await read()).toEqual(['unread', 'after, and longer than all that came before']);
});

test('a truncation with no copy is told', async () => {
  const { path, read, print } = await follow();
  truncateSync(path);
  print('after');
  expect(await read()).toEqual(['it was emptied, so lines may be missing', 'after']);
});

test('a file that moves from one followed name to another is read once', async () => {
  const dir = tempDir();
  const files = ['app.log', 'app.1.log', 'app.2.log'].map((name) => ({ path: join(dir, name) }));
  for (const { path } of files) writeFileSync(path, 'old\n');
  const follower = new FileFollower({ perFile: 4096, total: 2 ** 20 });
  onCleanup(() => follower.close());
  await follower.read(files);
  for (const line of ['first', 'second']) {
    for (const at of [1, 0]) renameSync(files[at].path, files[at + 1].path);
    writeFileSync(files[0].path, `${line}\n`);
    expect((await follower.read(files)).flatMap(({ lines }) => lines)).toEqual([line]);
  }
});
