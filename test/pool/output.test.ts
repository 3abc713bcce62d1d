import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { levels } from '../../src/model/log-entry.ts';
import { JobCounter } from '../../src/process/output/counter.ts';
import { LineSplitter } from '../../src/process/output/lines.ts';
import { parseLine } from '../../src/process/output/parse.ts';
import { OutputMatcher } from '../../src/process/output/patterns.ts';
import { SelfReports } from '../../src/runner/self-reports.ts';
import { WorkerOutput } from '../../src/runner/worker-output.ts';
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
    ['finished with 0 errors', null],
  ])('%s is read as %s', (line, level, message = line) => {
    expect(parseLine(line)).toEqual({ level: levels[level] ?? null, message });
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

describe('patterns', () => {
  function totalsOf(patterns, timedLines) {
    const counter = new JobCounter(new OutputMatcher(patterns));
    for (const [at, line] of timedLines) counter.add([line], at);
    return counter.totals(100);
  }
  const lines = [
    [0, 'begin'],
    [10, 'done'],
    [20, 'begin'],
    [50, 'done with ERROR'],
    [90, 'begin'],
  ];

  test('count attempts, failures and the time between a start and its end', () => {
    const totals = totalsOf({ start: 'begin', ok: 'done', fail: 'ERROR' }, lines);
    expect(totals).toEqual({ jobs: 2, errors: 1, busyMs: 50, busy: 1 });
  });

  test('leave unknown what they cannot tell', () => {
    expect(totalsOf({}, lines)).toEqual({ jobs: null, errors: null, busyMs: null, busy: null });
    expect(totalsOf({ fail: 'ERROR' }, lines)).toEqual({ jobs: null, errors: 1, busyMs: null, busy: null });
    expect(totalsOf({ start: 'begin' }, lines)).toEqual({ jobs: 3, errors: null, busyMs: null, busy: null });
  });

  test('see the first 4,096 characters of a line', () => {
    const timed = [4092, 4093].map((length) => [0, `${'x'.repeat(length)}done`]);
    expect(totalsOf({ ok: 'done' }, timed).jobs).toBe(1);
  });

  test('that run away are set aside, and their figures become unknown', () => {
    const matcher = new OutputMatcher({ ok: '(a+)+$' });
    const counter = new JobCounter(matcher);
    counter.add([`${'a'.repeat(60)}!`]);
    expect([matcher.problem, counter.totals().jobs]).toEqual([expect.stringContaining('(a+)+$'), null]);
  });
});

test('whatever a worker reports of itself, its figures are sound or left out', () => {
  const odd = fc.oneof(fc.nat(3), fc.double(), fc.double().map(String), fc.jsonValue({ maxDepth: 1 }));
  const report = fc.record({ pid: odd, jobsPerSec: odd, errorsPerSec: odd, loadPercent: odd, busy: odd, p50Ms: odd });
  fc.assert(
    fc.property(fc.array(fc.oneof(report, fc.jsonValue())), (messages) => {
      const reports = new SelfReports();
      for (const message of messages) reports.add(JSON.stringify(message));
      const figures = reports.figures();
      expect(Object.values(figures).filter((figure) => !(figure >= 0 && figure < Infinity))).toEqual([]);
      expect(figures.loadPercent ?? 0).toBeLessThanOrEqual(100);
    }),
  );
});

test('a worker is idle only while its idle line is surely its last', async () => {
  const output = new WorkerOutput(new OutputMatcher({ idle: 'polling' }), {
    redact: (line) => line,
    lines() {},
    entry() {},
  });
  const idleAfter = (stream, text) => {
    output.take(stream, Buffer.from(text));
    return output.idle;
  };
  expect(idleAfter('stdout', 'done\npolling\n')).toBe(true);
  expect(idleAfter('stdout', 'process')).toBe(false);
  expect(idleAfter('stdout', 'ing\npolling\nprocessing\n')).toBe(false);
  expect(idleAfter('stderr', 'polling\n')).toBe(false);
  await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
  expect(idleAfter('stderr', 'polling\n')).toBe(true);
});

test.each([
  ["import('nope')", /^Error \[ERR_MODULE_NOT_FOUND\]: Cannot find package 'nope'/],
  ["throw 'no database'", /^no database$/],
])('the last words of node -e "%s" are its error', (code, words) => {
  const output = new WorkerOutput(new OutputMatcher({}), { redact: (line) => line, lines() {}, entry() {} });
  output.take('stderr', spawnSync(process.execPath, ['-e', code]).stderr);
  expect(output.lastWords).toMatch(words);
});
