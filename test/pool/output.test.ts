import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { JobCounter } from '../../src/process/output/counter.ts';
import { OutputMatcher } from '../../src/process/output/patterns.ts';
import { SelfReports } from '../../src/runner/self-reports.ts';
import { WorkerOutput } from '../../src/runner/worker-output.ts';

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

test('the traces of two streams are kept apart, and a line that matches the fail pattern is an error', () => {
  const entries = [];
  const entry = (level, message) => entries.push([level, message]);
  const output = new WorkerOutput(new OutputMatcher({ fail: 'gave up' }), {
    redact: (line) => line,
    lines() {},
    entry,
  });
  output.take('stderr', Buffer.from('TypeError: boom\n'));
  output.take('stdout', Buffer.from('gave up\n'));
  output.take('stderr', Buffer.from('    at work (w.js:1:2)\n'));
  for (const stream of ['stdout', 'stderr']) output.take(stream, null);
  expect(entries).toEqual([
    [4, 'gave up'],
    [4, 'TypeError: boom\n    at work (w.js:1:2)'],
  ]);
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
