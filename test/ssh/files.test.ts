import {
  appendFileSync,
  closeSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  truncateSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { ProcessList } from '../../src/process/process-list.ts';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { startSshd } from '../support/sshd.ts';

let sshd;

beforeAll(async () => {
  sshd = await startSshd();
});

async function logs(path, ...flags) {
  const { code, stdout, stderr } = await hivetop(['logs', '--json', `file://${path}`, ...flags]);
  expect(code, stderr).toBe(0);
  return jsonLines(stdout);
}

/** Follows app.log in a new folder. `expectAll` waits until each line that `next` has made was shown, once and in order. */
async function follow(name = 'app.log', host = sshd.host) {
  const dir = tempDir();
  const [path, written] = [join(dir, 'app.log'), []];
  const next = () => `${written[written.push(`line ${written.length} é`) - 1]}\n`;
  writeFileSync(path, next());
  const run = startHivetop(['logs', '-f', '--json', `file://${dir}/${name}?ssh=${host}`]);
  const shown = () => jsonLines(run.stdout.slice(0, run.stdout.lastIndexOf('\n') + 1)).map(({ message }) => message);
  async function expectAll() {
    await eventually(() => shown().includes(written.at(-1)), 40_000).catch(() => {});
    expect(shown(), run.stderr).toEqual(written);
  }
  await expectAll();
  return { dir, path, run, next, expectAll, append: (to = path) => appendFileSync(to, next()) };
}

test('history, globs, --since and a search give what they give here', async () => {
  const dir = tempDir();
  const now = Date.now();
  const lines = (count, word) =>
    Array.from(
      { length: count },
      (_, at) => `${new Date(now - (count - at) * 1000 - word.length).toISOString()} INFO ${word} ${at}\n`,
    ).join('');
  mkdirSync(join(dir, 'shop/log'), { recursive: true });
  writeFileSync(join(dir, 'shop/log/mail.log'), lines(30_000, 'sent'));
  writeFileSync(join(dir, 'shop/log/video.log'), lines(500, 'encoded'));
  writeFileSync(join(dir, 'shop/log/video.log.1'), '2020-01-01T00:00:00Z INFO encoded long ago\n');
  writeFileSync(join(dir, 'shop/log/other.txt'), lines(5, 'unwanted'));
  const since = new Date(now - 120_500).toISOString();
  for (const [glob, flags, count] of [
    ['shop/log/mail.log', ['-n', '20000'], 20_000],
    ['*/log/*.log', ['--since', since, '-n', '1000'], 240],
    ['**/{mail,video}.log*', ['-m', 'sent 17$|long ago'], 2],
  ]) {
    const [here, there] = await Promise.all(
      [[], ['--ssh', sshd.host]].map((way) => logs(`${dir}/${glob}`, ...flags, ...way)),
    );
    expect(there).toHaveLength(count);
    expect(there).toEqual(here);
  }
});

test('a path stays text, and starts at the home folder there', async () => {
  const name = `-a 'b' "c" $(touch ran) \`touch ran\`; touch ran \\.log`;
  writeFileSync(join(sshd.home, name), 'found\n');
  for (const path of [`~/${name}`, name, '~/*.log'])
    expect(await logs(encodeURI(path), '--ssh', sshd.host)).toMatchObject([{ message: 'found' }]);
  const { code, stderr } = await hivetop(['logs', `file://${sshd.home}/$(touch ${sshd.home}/ran)*?ssh=${sshd.host}`]);
  expect([code, stderr, existsSync(join(sshd.home, 'ran'))]).toEqual([
    3,
    expect.stringContaining('no file matches'),
    false,
  ]);
});

describe.concurrent('following misses and repeats nothing', () => {
  test('when the file is renamed, and its writer carries on for a while', async () => {
    const { path, next, append, expectAll } = await follow('app.log*');
    const writer = openSync(path, 'a');
    append();
    renameSync(path, `${path}.1`);
    writeFileSync(path, '');
    await expectAll();
    writeSync(writer, next());
    await expectAll();
    closeSync(writer);
    append();
    await expectAll();
  });

  test('when it is rotated several times between two reads', async () => {
    const { path, run, append, expectAll } = await follow();
    for (let round = 0; round < 3; round++) {
      for (let turn = 0; turn < 2; turn++) {
        append();
        rmSync(`${path}.3`, { force: true });
        for (const from of [2, 1])
          if (existsSync(`${path}.${from}`)) renameSync(`${path}.${from}`, `${path}.${from + 1}`);
        renameSync(path, `${path}.1`);
        append();
      }
      await expectAll();
    }
    expect(run.stderr).toBe('');
  });

  test('when it is copied and emptied, also if it grows past its old size', async () => {
    const { path, append, expectAll } = await follow();
    for (const count of [1, 20]) {
      append();
      copyFileSync(path, `${path}.1`);
      truncateSync(path);
      for (let line = 0; line < count; line++) append();
      await expectAll();
    }
  });

  test('when it moves to a name that rotation does not give, and when another file turns up', async () => {
    const { dir, path, append, expectAll } = await follow('*.log');
    renameSync(path, join(dir, 'app-old.log'));
    append(join(dir, 'app-old.log'));
    await expectAll();
    append(join(dir, 'new.log'));
    await expectAll();
  });

  test('and says so when the file was deleted', async () => {
    const { path, run, append, expectAll } = await follow();
    rmSync(path);
    append();
    await expectAll();
    expect(run.stderr).toContain('lines may be missing');
  });

  test('when the host falls silent, and tells since when it was', async () => {
    const own = await startSshd();
    const { run, append, expectAll } = await follow('app.log', own.host);
    const frozen = new ProcessList().childrenOf(own.process.pid);
    for (const { pid } of frozen) process.kill(pid, 'SIGSTOP');
    append();
    await expectAll();
    for (const { pid } of frozen) process.kill(pid, 'SIGKILL');
    const [, from, to] = /out of reach from (\S+) to (\S+);/.exec(run.stderr);
    expect([own.logins() > 1, from === to]).toEqual([true, false]);
  });

  test('when a slow link is cut', async () => {
    const proxy = await startProxy(sshd.port, links['150 ms']);
    const { run, append, expectAll } = await follow('app.log', sshd.alias({ Port: proxy.port }));
    append();
    await expectAll();
    proxy.mode = 'refuse';
    proxy.dropConnections();
    await eventually(() => run.stderr.includes('ssh'));
    append();
    proxy.mode = 'pass';
    await expectAll();
    append();
    await expectAll();
  });
});
