import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { levelNames, levels } from '../../src/model/log-entry.ts';
import { assembleEntries } from '../../src/process/output/entries.ts';
import { LineSplitter } from '../../src/process/output/lines.ts';
import { parseLine } from '../../src/process/output/parse.ts';
import { LogClock } from '../../src/process/output/stamps.ts';
import { cleanText, maxTextLength } from '../../src/text/clean.ts';

function split(pieces) {
  const splitter = new LineSplitter();
  return [...pieces.flatMap((piece) => splitter.push(Buffer.from(piece))), ...splitter.end()];
}

describe('lines', () => {
  test('are the same wherever the bytes were divided, and safe to print', () => {
    const bytes = fc.oneof(
      fc.uint8Array({ size: 'medium' }),
      fc.array(fc.string({ unit: 'grapheme' })).map((lines) => Buffer.from(lines.join('\n'))),
    );
    fc.assert(
      fc.property(bytes, fc.nat(200), (all, at) => {
        const lines = split([all.subarray(0, at), all.subarray(at)]);
        expect(lines).toEqual(split([all]));
        for (const line of lines) expect(cleanText(line)).toBe(line);
      }),
    );
  });

  test('lose their colours and carriage returns', () => {
    expect(split(['\x1b[32mgreen\x1b[0m\r\n\n  indented'])).toEqual(['green', '  indented']);
  });

  test('that are redrawn keep their last state, however often', () => {
    const bar = Array.from({ length: 1500 }, (_, at) => `\r${'#'.repeat(60)} ${at}`);
    expect(split([...bar, '\r', '\n', ...bar, '\rjob finished\n'])).toEqual([`${'#'.repeat(60)} 1499`, 'job finished']);
  });

  test('are cut with a count of what was left out', () => {
    const long = 'x'.repeat(maxTextLength);
    expect(split([long, 'y'.repeat(500), '\nnext\n'])).toEqual([`${long}… [500 more characters cut]`, 'next']);
  });
});

describe('a line', () => {
  test.each([
    ['{"level":50,"time":1,"pid":2,"hostname":"h","msg":"no card","order":7}', 'error', 'no card {"order":7}'],
    ['{"level":"WARN","message":"slow"}', 'warning', 'slow'],
    ['{"message":"m","context":{"a":1},"level":400,"level_name":"ERROR"}', 'error', 'm {"context":{"a":1}}'],
    ['{"severity":"debug","event":"\\u001b[2Jtick"}', 'debug', 'tick'],
    ['{"level":"gold","user":3}', null],
    ['{"broken', null],
    ['2027-01-02 10:00:00 ERROR no card', 'error'],
    ['[2027-01-02] production.WARNING: slow', 'warning'],
    ['ts=1 level=debug msg=ERROR', 'debug'],
    ['TypeError: x is not a function', 'error'],
    ['PHP Fatal error: out of memory', 'fatal'],
    ['worker: ERROR no card', 'error'],
    ['2027-01-02T10:00:00.000Z error: declined', 'error'],
    ['10:00AM WRN slow', 'warning'],
    ['2027-01-02 10:00:00,123:shop:ERROR:declined', 'error'],
    ['2027-01-02 10:00:00,123 MainProcess MainThread ERROR declined', 'error'],
    ['shop        : WARNING  slow', 'warning'],
    ['{"log":{"level":"error"},"message":"m"}', 'error', 'm {"log":{"level":"error"}}'],
    ['{"@t":"2027-01-02T10:00:00Z","@mt":"slow","@l":"Warning"}', 'warning', 'slow'],
    ['{"log":"ERROR no card\\n","time":"2027-01-02T10:00:00Z"}', 'error', 'ERROR no card'],
    ['{"msg":"declined","order":1234567890123456789}', null, 'declined {"order":1234567890123456789}'],
    [
      '{"msg":"m","a":[19.90,1e3,"1.0"],"b":0.1234567890123456789}',
      null,
      'm {"a":[19.90,1e3,"1.0"],"b":0.1234567890123456789}',
    ],
    ['[10:00:00 ERR] declined', 'error'],
    ['2027-01-02 10:00:00.000 +01:00 [WRN] slow', 'warning'],
    ['2027-01-02 10:00:00.0000|ERROR|Shop.Worker|declined', 'error'],
    ['2027-01-02 10:00:00,000 [12] FATAL Shop.Worker - down', 'fatal'],
    ['2027-01-02T10:00:00.000+01:00  WARN 4112 --- [main] c.s.Worker : slow', 'warning'],
    ['[2027-01-02 10:00:00,123: ERROR/ForkPoolWorker-1] Task raised', 'error'],
    ['[2027-01-02 10:00:00 +0000] [41] [CRITICAL] WORKER TIMEOUT', 'critical'],
    ['2027-01-02 10:00:00,123 shop.tasks WARNING slow', 'warning'],
    ['2027-01-02 10:00:00.123456 E [41:worker] Shop -- declined', 'error'],
    ['WARN  2027-01-02T10:00:00.000Z pid=41 tid=x jid=a1 class=Hard: slow', 'warning'],
    ['[Nest] 41  - 01/02/2027, 10:00:00 AM   ERROR [Queue] declined', 'error'],
    ['[02-Jan-2027 10:00:00 UTC] PHP Warning:  Undefined variable', 'warning'],
    ['2027/01/02 10:00:00 [error] 41#0: upstream timed out', 'error'],
    ['   ERROR  Command is not defined.', 'error'],
    ['(node:41) [DEP0005] DeprecationWarning: Buffer() is deprecated', 'warning'],
    ['/app/w.py:3: DeprecationWarning: old', 'warning'],
    ['finished with 0 errors', null],
    ['error rate is back to normal', null],
    ['retrying after an error: none left', null],
    ['checked the ERROR folder', null],
    ['sent the [error] report', null],
    ['ErrorReportJob done', null],
    ['2027-01-02 10:00:00 error budget is fine', null],
    ['2027-01-02 10:00:00 looked for ERROR lines', null],
    ['2027-01-02 10:00:00 INFO no ERROR today', 'info'],
    ['{"msg":"no error here","error":null}', null, 'no error here {"error":null}'],
  ])('%s is read as %s', (line, level, message = line) => {
    expect(parseLine(line)).toMatchObject({ level: levels[level] ?? null, message });
  });

  test('of any JSON gives a message that is safe to print', () => {
    const record = fc.record(
      { level: fc.jsonValue(), msg: fc.jsonValue(), more: fc.jsonValue({ stringUnit: 'binary' }) },
      { requiredKeys: [] },
    );
    fc.assert(
      fc.property(record, (fields) => {
        const { level, message } = parseLine(cleanText(JSON.stringify(fields)));
        expect([null, ...Object.values(levels)]).toContain(level);
        expect(cleanText(message)).toBe(message);
        expect(message).not.toBe('');
      }),
    );
  });

  test('of plain text or of JSON that was cut stays as it is, and JSON keeps its level', () => {
    const piece = fc.constantFrom('{', '"level":', '"', 'ERROR', 'error', '[', ']', ':', ' ', '50', 'constructor', 'é');
    fc.assert(
      fc.property(fc.array(piece), fc.constantFrom(...Object.keys(levels)), (pieces, name) => {
        const line = `${pieces.join('')}…`;
        const { level, message } = parseLine(line);
        expect([[null, ...Object.values(levels)].includes(level), message]).toEqual([true, line]);
        expect(parseLine(`{"level":"${name}","msg":"${line}`).level).toBe(levels[name]);
      }),
    );
  });

  test('that is nested very deeply stays as it is', () => {
    const line = `{"a":${'['.repeat(30_000)}${']'.repeat(30_000)}}`;
    expect(parseLine(line).message).toBe(line);
  });
});

describe('entries', () => {
  const python = 'Traceback (most recent call last):\n  File "w.py", line 1\n    work()\nValueError: no card';
  const sidekiq = '2027-01-02T10:00:00.000Z pid=41 tid=x WARN:';
  const timed = Array.from({ length: 5 }, (_, at) => `2027-01-02 10:00:0${at} INFO step`);

  test.each([
    ['a crash after an info line', ['INFO started', python, 'restarted'], ['info', 'error', undefined]],
    [
      'a failure in Sidekiq',
      [`${sidekiq} RuntimeError: no card\n${sidekiq} w.rb:2:in 'perform'\nw.rb:9:in 'run'`],
      ['warning'],
    ],
    ['two crashes', [python, python], ['error', 'error']],
    ['a trace under a warning', [`WARNING retrying\n${python}`, 'next job'], ['warning', undefined]],
    ['an exception with no stack', ['ERROR declined', 'TypeError: x', 'job done'], ['error', 'error', undefined]],
    [
      'a message of several lines',
      ['ERROR failed\njava.sql.SQLException: bad\nSELECT 1\n  at A.b(A.java:1)'],
      ['error'],
    ],
    ['a printed error', ['job 1 done', 'job 2: Error: boom\n    at w (w.js:1:2)'], [undefined, 'error']],
    ['a printed object', ['payload {\n  error: null,\n  due: 2027-01-02T10:00:00.000Z\n}'], [undefined]],
    ['a line that ends with a colon', ['ERROR query failed:\nSELECT 1', 'job done'], ['error', undefined]],
    [
      'a log in which every entry has a time',
      [...timed, '2027-01-02 10:00:06 WARN one\ntwo'],
      [...Array(5).fill('info'), 'warning'],
    ],
    [
      'jobs that Laravel indents',
      ['booted', '  2027-01-02 10:00:00 Job RUNNING', '   INFO  Idle.'],
      [undefined, undefined, 'info'],
    ],
  ])('of %s', (_, messages, names) => {
    const entries = assembleEntries(messages.join('\n').split('\n'));
    expect(entries.map(({ message }) => message)).toEqual(messages);
    expect(entries.map(({ level }) => levelNames[level - 1])).toEqual(names);
  });

  test('hold every line once, in order', () => {
    const line = fc.constantFrom(
      ...python.split('\n'),
      ...timed,
      'ERROR a:',
      'Error: b',
      '  at c',
      'd',
      '}',
      '/w.js:1',
    );
    fc.assert(
      fc.property(fc.array(line, { size: 'medium' }), (lines) => {
        expect(assembleEntries(lines).flatMap(({ message }) => message.split('\n'))).toEqual(lines);
      }),
    );
  });

  test('are cut like a line', () => {
    const [{ message }] = assembleEntries(['Error: deep', ...Array(10_000).fill('    at recurse')]);
    expect(message.slice(maxTextLength)).toBe(`… [${11 + 150_000 - maxTextLength} more characters cut]`);
  });
});

describe('times', () => {
  const writtenAt = Date.parse('2027-01-01T00:10:00Z');
  const timesOf = (...lines) =>
    new LogClock(writtenAt).timesOf(assembleEntries(lines)).map((time) => new Date(time).toJSON());

  test.each([
    ['2026-12-31 18:09:00 in Chicago', '2027-01-01T00:09:00.000Z'],
    ['2027-01-01 05:39:00,5 in Delhi', '2027-01-01T00:09:00.500Z'],
    ['2026-12-31 18:05:00 in a file that was copied', '2026-12-31T18:05:00.000Z'],
    ['2027-01-01 00:14:00 on a clock that is fast', '2027-01-01T00:14:00.000Z'],
    ['2026-06-01T12:00:00.123456-05:00 long ago', '2026-06-01T17:00:00.123Z'],
    ['{"time":1798762140000,"msg":"m"}', '2027-01-01T00:09:00.000Z'],
    ['{"ts":1798762140.25,"msg":"m"}', '2027-01-01T00:09:00.250Z'],
    ['due: 2020-01-01 00:00:00', '2027-01-01T00:10:00.000Z'],
    ['next run at 2020-01-01 00:00:00', '2027-01-01T00:10:00.000Z'],
  ])('%s is from %s', (line, time) => {
    expect(timesOf(line)).toEqual([time]);
  });

  test('with no date or year go back over midnight', () => {
    const expected = ['2026-12-31T23:59:00.000Z', '2026-12-31T23:59:00.000Z', '2027-01-01T00:09:00.000Z'];
    expect(timesOf('23:59:00 a', 'b', '00:09:00 c')).toEqual(expected);
    expect(timesOf('Dec 31 23:59:00 a', 'b', 'Jan  1 00:09:00 c')).toEqual(expected);
  });
});
