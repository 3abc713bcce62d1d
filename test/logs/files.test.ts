import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, closeSync, mkdirSync, openSync, truncateSync, writeFileSync, writeSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { startSupervisord } from '../support/supervisord.ts';

const messages = (entries) => entries.map(({ message }) => message);
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const ago = (seconds) => new Date(Date.now() - seconds * 1000).toJSON();
const text = (lines) => `${lines.join('\n')}\n`;

function folderWith(files) {
  const dir = tempDir();
  for (const [name, lines] of Object.entries(files)) writeFileSync(join(dir, name), text(lines));
  return dir;
}

async function stored(...args) {
  const { code, stdout, stderr } = await hivetop(['logs', '--json', ...args]);
  expect(code, stderr).toBe(0);
  return jsonLines(stdout);
}

function follow(args, options) {
  const run = startHivetop(['logs', '--json', '-f', ...args], options);
  const entries = () => jsonLines(run.stdout.slice(0, run.stdout.lastIndexOf('\n') + 1));
  return { run, entries, sees: (message) => eventually(() => messages(entries()).includes(message)) };
}

describe.concurrent('a file source', () => {
  test('merges its matches by time, and names the service, the pid and the fields', async () => {
    const [first, second, third] = [ago(30), ago(20), ago(10)];
    const dir = folderWith({
      'sidekiq.log': [`${first} pid=4112 tid=x class=Hard jid=a1 INFO: start`, `${third} pid=4112 tid=x WARN: slow`],
      'api-2027-01-02.log': [
        `{"time":"${second}","level":50,"pid":7,"hostname":"app-1","msg":"no","order":1234567890123456789}`,
      ],
      'other.txt': ['not matched'],
    });
    writeFileSync(join(dir, 'sidekiq.log.2.gz'), gzipSync('packed'));
    expect(await stored(`file://${dir}/*.log*`)).toMatchObject([
      { time: first, service: 'sidekiq', host: hostname(), pid: 4112, fields: { class: 'Hard', jid: 'a1' } },
      { time: second, level: 'error', service: 'api', host: 'app-1', pid: 7, fields: { order: '1234567890123456789' } },
      { time: third, level: 'warning' },
    ]);
    const found = await stored(`file://${dir}/*.log?service=shop`, '--field', 'order=1234567890123456789');
    expect(found).toMatchObject([{ service: 'shop', message: 'no {"order":1234567890123456789}' }]);
  });

  test('finds whole entries anywhere in a file of many blocks', async () => {
    const trace = (at) =>
      `\nTraceback (most recent call last):\n  File "w.py", line 1\n    work()\nValueError: card${at}é`;
    const entries = times(30_000, (at) =>
      at % 7 === 0
        ? `${ago(30_000 - at)} ERROR job ${at} failed${trace(at)}`
        : `${ago(30_000 - at)} INFO job ${at} done`,
    );
    const url = `file://${folderWith({ 'w.log': entries })}/w.log`;
    expect(messages(await stored(url, '-n', '40000'))).toEqual(entries);
    expect(messages(await stored(url, '-m', 'card7+é'))).toEqual([7, 77, 777, 7777].map((at) => entries[at]));
    expect(messages(await stored(url, '-m', 'ValueError', '-n', '5000'))).toEqual(
      entries.filter((_, at) => at % 7 === 0),
    );
  });

  test('reads only the end of a large file for --since', async () => {
    const path = join(folderWith({ 'big.log': [] }), 'big.log');
    // A terabyte of zeros, which takes no room on disk and hours to read.
    truncateSync(path, 2 ** 40);
    const fresh = [`${ago(60)} ERROR fresh`];
    appendFileSync(path, text(['', ...times(20_000, () => `${ago(4000)} ERROR old`), ...fresh, `${ago(9)} INFO fine`]));
    expect(messages(await stored(`file://${path}`, '--since', '10m', '-l', 'error'))).toEqual(fresh);
  });

  test('keeps apart the traces of writers whose lines a collector has mixed', async () => {
    const lines = [
      'a-1  | TypeError: a',
      'b-1  | RangeError: b',
      'a-1  |     at a (a.js:1)',
      'b-1  |     at b (b.js:1)',
    ];
    expect(messages(await stored(`file://${folderWith({ 'all.log': lines })}/all.log`, '-l', 'error'))).toEqual([
      'a-1  | TypeError: a\n    at a (a.js:1)',
      'b-1  | RangeError: b\n    at b (b.js:1)',
    ]);
  });

  test.for(['create', 'copytruncate', 'dateext'])('follows logrotate with %s, and new matches', async (mode) => {
    const dir = folderWith({ 'app.log': ['same'], rules: [] });
    const fd = openSync(join(dir, 'app.log'), 'a');
    const tail = follow([`file://${dir}/*.log*`]);
    await tail.sees('same');
    writeSync(fd, 'same\nbefore\n');
    writeFileSync(join(dir, 'rules'), `${dir}/app.log {\nrotate 3\n${mode}\n}\n`);
    execFileSync('/usr/sbin/logrotate', ['-f', '-s', join(dir, 'state'), join(dir, 'rules')]);
    writeSync(fd, 'carries on\n');
    closeSync(fd);
    await tail.sees('carries on');
    appendFileSync(join(dir, 'app.log'), 'reopened\n');
    await tail.sees('reopened');
    writeFileSync(join(dir, 'new.log'), 'first of a new file\n');
    await tail.sees('first of a new file');
    expect(messages(tail.entries())).toEqual([
      'same',
      'same',
      'before',
      'carries on',
      'reopened',
      'first of a new file',
    ]);
    await tail.run.kill();
  });

  test('waits for the first match of a glob', async () => {
    const dir = tempDir();
    const tail = follow([`file://${dir}/**/*.log`]);
    await eventually(() => tail.run.stderr.includes('no file matches'));
    mkdirSync(join(dir, 'shop'));
    writeFileSync(join(dir, 'shop/late.log'), 'Error: late\n    at w (w.js:1)\n');
    await tail.sees('Error: late\n    at w (w.js:1)');
    await tail.run.kill();
  });

  // The other tests would hold up its writer.
  test.sequential('counts jobs from its ok and fail patterns, and leaves them unknown without', async () => {
    const dir = folderWith({ 'mailer.log': times(500, () => 'sent'), 'web.log': ['booted'] });
    let written = 0;
    const began = performance.now();
    const writer = setInterval(() => {
      for (; written < (performance.now() - began) / 10; written++) {
        appendFileSync(join(dir, 'mailer.log'), written % 4 === 0 ? 'bounced\n' : 'sent\n');
      }
    }, 10);
    const { services } = await topJson(`file://${dir}/*.log?ok=sent&fail=bounced`, '--window', '4').finally(() =>
      clearInterval(writer),
    );
    expect(services.map(({ name }) => name)).toEqual(['mailer', 'web']);
    expect(Math.abs(services[0].jobsPerSec - 100)).toBeLessThan(20);
    expect(Math.abs(services[0].errorsPerSec - 25)).toBeLessThan(6);
    expect(services[1]).toMatchObject({ jobsPerSec: null, errorsPerSec: null });
  });

  test.for([
    ['/missing.log', 3, 'no such file'],
    ['/*.none', 3, 'no file matches'],
    ['', 3, 'it is a folder'],
    ['/a.gz', 3, 'it is compressed'],
    ['/a.gz?servce=x', 2, 'service'],
  ])('of %s is refused', async ([path, exitCode, reason]) => {
    const { code, stderr } = await hivetop(['logs', `file://${folderWith({ 'a.gz': [] })}${path}`]);
    expect([code, stderr]).toEqual([exitCode, expect.stringContaining(reason)]);
  });
});

test("a file whose lines have a worker's pid is that worker's, and what follows its start is new", async () => {
  const server = await startSupervisord({ shop: { command: 'sleep 1000' } });
  const [pid] = await server.pids();
  const lines = [`${ago(600)} pid=1 tid=x INFO: job 1 done`, `${ago(0)} pid=${pid} tid=x INFO: job 2 done`];
  const url = `file://${folderWith({ 'sidekiq.log': [...lines, `${ago(0)} pid=${pid} tid=x ERROR: no such column`] })}/*.log`;
  const { services } = await topJson(server.url, url);
  expect(services.map(({ name, workers }) => [name, workers])).toEqual([['shop', 1]]);
  expect(await stored(server.url, url, '--patterns')).toMatchObject([
    { template: 'no such column', new: true },
    { template: 'job <*> done', new: false },
  ]);
});

test('a regex that runs away in a file is stopped and named', async () => {
  const url = `file://${folderWith({ 'a.log': [`${'a'.repeat(60)}!`] })}/a.log`;
  const { code, stderr } = await hivetop(['logs', url, '-m', '(a+)+$']);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/^hivetop: \/\(a\+\)\+\$\/ was stopped.*\n$/)]);
});

describe.concurrent('standard input', () => {
  const stdio = 'pipe';

  test('is read whole, to its last unfinished line', async () => {
    const run = startHivetop(['logs', '-', '--json'], { stdio });
    const lines = times(50_000, (at) => `line ${at}`);
    run.child.stdin.end(lines.join('\n'));
    await once(run.child, 'close');
    expect([await run.exited, messages(jsonLines(run.stdout))]).toEqual([0, lines]);
  });

  test('is followed until it ends', async () => {
    const tail = follow(['-'], { stdio });
    tail.run.child.stdin.write('first\n');
    await tail.sees('first');
    tail.run.child.stdin.end('last\n');
    await once(tail.run.child, 'close');
    expect([await tail.run.exited, messages(tail.entries())]).toEqual([0, ['first', 'last']]);
  });
});

describe.concurrent('patterns', () => {
  const flood = times(300, (at) => `${ago(600 - at)} ERROR charge ${at} failed: timeout after ${at}ms`);
  const logins = ['ann', 'bob', 'eve'].map((name) => `{"level":"info","msg":"login of user ${name} accepted","try":1}`);
  const url = `file://${folderWith({ 'pay.log': [...flood, `${ago(5)} FATAL disk full`], 'web.log': logins })}/*.log`;

  test('count all that a file holds', async () => {
    const patterns = await stored(url, '--patterns');
    expect(patterns).toMatchObject([
      {
        template: 'charge <*> failed: timeout after <*>',
        count: 300,
        level: 'error',
        services: ['pay'],
        first: flood[0].slice(0, 24),
        last: flood[299].slice(0, 24),
      },
      { template: 'login of user <*> accepted', count: 3, level: 'info', services: ['web'] },
      { template: 'disk full', count: 1, level: 'fatal' },
    ]);
    const { stdout } = await hivetop(['logs', url, '--patterns', '-l', 'error']);
    expect(stdout).toMatch(
      /^COUNT.*\n +300 +error +▇.*▁ .* pay +charge <\*> failed.*\n +1 +fatal +▁+▇ .* disk full\n$/,
    );
  });

  test('give each entry an id that is final', async () => {
    const [entries, patterns] = await Promise.all([stored(url, '-v', '-n', '1000'), stored(url, '--patterns')]);
    const counts = patterns.map(({ patternId }) => entries.filter((entry) => entry.patternId === patternId).length);
    expect(counts).toEqual([300, 3, 1]);
  });
});
