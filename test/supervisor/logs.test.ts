import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { startSupervisord } from '../support/supervisord.ts';

const numbered = (from, to) => Array.from({ length: to - from }, (_, at) => `line ${from + at}`);
const messages = (entries) => entries.map(({ message }) => message);

/** A program that prints whatever the test says, on stdout or stderr. */
async function startEcho(config = {}) {
  const dir = tempDir();
  const [out, err] = [join(dir, 'out'), join(dir, 'err')];
  for (const file of [out, err]) writeFileSync(file, '');
  const follow = 'tail -c +1 -s 0.02 -f';
  const server = await startSupervisord({
    echo: { command: `sh -c "${follow} ${err} >&2 & exec ${follow} ${out}"`, startsecs: 0, ...config },
  });
  return Object.assign(server, {
    print: (text) => appendFileSync(out, text),
    printLines: (lines) => appendFileSync(out, `${lines.join('\n')}\n`),
    complain: (text) => appendFileSync(err, text),
  });
}

async function stored(url, ...args) {
  const { code, stdout, stderr } = await hivetop(['logs', '--json', url, ...args]);
  expect(code, stderr).toBe(0);
  return jsonLines(stdout);
}

/** Resolves once it is following. */
async function follow(server, url) {
  server.print('ready\n');
  const run = startHivetop(['logs', '--json', '-f', url]);
  const entries = () => jsonLines(run.stdout.slice(0, run.stdout.lastIndexOf('\n') + 1));
  await eventually(() => entries().length > 0);
  return {
    run,
    entries: () => entries().slice(1),
    sees: (text) => eventually(() => messages(entries()).includes(text)),
  };
}

describe.each([
  ['on this machine', ''],
  ['on another machine', '?host=far-1'],
])('logs %s', (_, query) => {
  test('history holds the last lines of both channels, with their own times', async () => {
    const server = await startEcho();
    server.printLines(numbered(0, 3000));
    server.complain('2020-05-06T07:08:09.123Z ERROR it broke\n  at somewhere');
    const all = await eventually(async () => {
      const entries = await stored(server.url + query, '-n', '5000');
      return entries.length === 3001 && entries;
    });
    expect(all[0]).toMatchObject({
      ...{ time: '2020-05-06T07:08:09.123Z', level: 'error', service: 'echo', pool: 'echo', pid: null },
      message: '2020-05-06T07:08:09.123Z ERROR it broke\n  at somewhere',
    });
    expect(messages(all.slice(1))).toEqual(numbered(0, 3000));
    expect(messages(await stored(server.url + query, '-n', '3'))).toEqual(numbered(2997, 3000));
  });

  test('lines in the time of another zone are as fresh as they are', async () => {
    const server = await startEcho();
    const inChicago = (agoMs) => new Date(Date.now() - agoMs).toLocaleString('sv', { timeZone: 'America/Chicago' });
    server.printLines([`${inChicago(3_000_000)} INFO old`, `${inChicago(0)} INFO fresh`]);
    await eventually(async () => (await stored(server.url + query)).length === 2);
    expect(messages(await stored(server.url + query, '--since', '10m'))).toEqual([expect.stringContaining('fresh')]);
  });

  test('any bytes come through as text, once', async () => {
    const server = await startEcho();
    const tail = await follow(server, server.url + query);
    const euro = Buffer.from('split €\n');
    server.print(
      Buffer.concat([
        Buffer.from('caf\xe9 \xff\xfe cr\xe8me\n', 'latin1'),
        Buffer.from('\x1b[31mred\x1b[0m \0 <a> &amp; 日本\r\nsame\nsame\n'),
        euro.subarray(0, 8),
      ]),
    );
    await tail.sees('same');
    server.print(Buffer.concat([euro.subarray(8), Buffer.from(`${'x'.repeat(100_000)}\nend\n`)]));
    await tail.sees('end');
    const expected = [
      'caf\ufffd \ufffd\ufffd cr\ufffdme',
      'red \ufffd <a> &amp; 日本',
      'same',
      'same',
      'split €',
      expect.stringMatching(/^x+… \[\d+ more characters cut\]$/),
      'end',
    ];
    expect(messages(tail.entries())).toEqual(expected);
    expect(tail.entries()[0].pid).toBe((await server.pids())[0]);
    expect(messages(await stored(server.url + query))).toEqual(['ready', ...expected]);
  });

  test('a burst of binary data does not stop the tail', async () => {
    const server = await startEcho();
    const tail = await follow(server, server.url + query);
    server.print(Buffer.concat([Buffer.alloc(200_000, 0xfe), Buffer.from('\n')]));
    await eventually(() => tail.entries().length > 0 || tail.run.stderr.includes('not UTF-8'));
    server.print('after\n');
    await tail.sees('after');
  });

  test('nothing is lost or repeated over a reconnect', async () => {
    const server = await startEcho();
    const proxy = await startProxy(server.port);
    const tail = await follow(server, `supervisor://127.0.0.1:${proxy.port}${query}`);
    server.printLines(numbered(0, 50));
    await tail.sees('line 49');
    proxy.mode = 'cut';
    server.printLines(numbered(50, 100));
    await eventually(() => /closed|cut short/.test(tail.run.stderr));
    server.printLines(numbered(100, 150));
    proxy.mode = 'pass';
    await tail.sees('line 149');
    expect(messages(tail.entries())).toEqual(numbered(0, 150));
  });

  test('a log that is cleared is followed from its new start', async () => {
    const server = await startEcho();
    const tail = await follow(server, server.url + query);
    await server.call('clearProcessLogs', 'echo');
    server.printLines(numbered(0, 20));
    await tail.sees('line 19');
    expect(messages(tail.entries())).toEqual(numbered(0, 20));
  });
});

describe('rotation', () => {
  async function printAcrossRotations(server) {
    for (let from = 0; from < 3000; from += 60) {
      server.printLines(numbered(from, from + 60));
      await new Promise((resolve) => setTimeout(resolve, 60));
    }
  }

  test('on this machine no line is lost, live or in the history', async () => {
    const server = await startEcho({ stdout_logfile_maxbytes: 1500, stdout_logfile_backups: 50 });
    const tail = await follow(server, server.url);
    await printAcrossRotations(server);
    await tail.sees('line 2999');
    expect(messages(tail.entries())).toEqual(numbered(0, 3000));
    expect(messages(await stored(server.url, '-n', '1000'))).toEqual(numbered(2000, 3000));
  });

  test('slots that share a file, and go on writing to its copies, are all followed', async () => {
    const dir = tempDir();
    const server = await startSupervisord({
      echo: {
        command: `sh -c "touch ${dir}/in%(process_num)d; exec tail -c +1 -s 0.02 -f ${dir}/in%(process_num)d"`,
        numprocs: 3,
        redirect_stderr: true,
        stdout_logfile: join(dir, 'shared.log'),
        stdout_logfile_maxbytes: 1500,
        stdout_logfile_backups: 50,
      },
    });
    const tail = await follow({ print: (text) => appendFileSync(join(dir, 'in0'), text) }, server.url);
    for (let from = 0; from < 1200; from += 20) {
      appendFileSync(join(dir, `in${(from / 20) % 3}`), `${numbered(from, from + 20).join('\n')}\n`);
      await new Promise((resolve) => setTimeout(resolve, 60));
    }
    await eventually(() => tail.entries().length >= 1200);
    expect(messages(tail.entries()).sort()).toEqual(numbered(0, 1200).sort());
  });

  test('on another machine no line is repeated or cut, and the loss is told', async () => {
    const server = await startEcho({ stdout_logfile_maxbytes: 12_000 });
    const tail = await follow(server, server.farUrl);
    await printAcrossRotations(server);
    server.print('line 3000\n');
    await tail.sees('line 3000');
    const numbers = messages(tail.entries()).map((message) => Number(/^line (\d+)$/.exec(message)[1]));
    expect(numbers).toEqual([...new Set(numbers)].sort((a, b) => a - b));
    expect(tail.run.stderr).toContain('rotated');
  });
});

test('a file that several slots share is read once, and a pipe is said to be unreadable', async () => {
  const server = await startSupervisord({
    pair: {
      command: 'sh -c "echo hello %(process_num)d; exec sleep 1000"',
      numprocs: 2,
      redirect_stderr: true,
      stdout_logfile: join(tempDir(), 'pair.log'),
    },
    piped: { command: 'sh -c "echo lost; exec sleep 1000"', stdout_logfile: '/dev/stdout', stdout_logfile_maxbytes: 0 },
  });
  const { stdout, stderr } = await hivetop(['logs', '--json', server.url]);
  expect(messages(jsonLines(stdout)).sort()).toEqual(['hello 0', 'hello 1']);
  expect(jsonLines(stdout)[0]).toMatchObject({ service: 'pair', pid: null });
  expect(stderr).toContain('the output of piped cannot be read');
});
