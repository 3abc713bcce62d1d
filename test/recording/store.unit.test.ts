import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { logsNewestFirst } from '../../src/protocols/recording-format/logs.ts';
import { openParts, partsInFolder } from '../../src/protocols/recording-format/parts.ts';
import { UnstoredLogs } from '../../src/recording/unstored-logs.ts';
import { tempDir } from '../support/processes.ts';
import {
  always,
  diskUsage,
  logEntry,
  messagesIn,
  readerOf,
  recorderIn,
  SimulatedFleet,
  start,
} from './simulated-fleet.ts';

const hourMs = 3_600_000;

function setUp(options, size = { workers: 4, queues: 1, services: 1 }) {
  const [folder, problems] = [tempDir(), []];
  const recorder = recorderIn(folder, { ...options, onProblem: (problem) => problems.push(problem) });
  const fleet = new SimulatedFleet(size);
  return { folder, problems, recorder, run: (from, seconds) => fleet.run(recorder, from, seconds) };
}

describe('limits', () => {
  test('the size is never passed, the oldest goes first, and other files stay', () => {
    const { folder, problems, run } = setUp({ bytes: 250_000 }, { workers: 12, queues: 3 });
    writeFileSync(join(folder, 'notes.fleet'), '');
    for (let second = 0; second < 900; second += 10) {
      run(start + 1000 * second, 10);
      expect(diskUsage(folder)).toBeLessThanOrEqual(250_000);
    }
    const reader = readerOf(folder);
    const { from, to } = reader.range();
    expect(from).toBeGreaterThan(start + 100_000);
    expect(to - from).toBeGreaterThan(200_000);
    for (let time = from; time <= to; time += 7000) expect(reader.snapshotAt(time).gap).toBeNull();
    expect([problems, existsSync(join(folder, 'notes.fleet'))]).toEqual([[], true]);
  });

  test('what is older than the age goes, and nothing newer', () => {
    const { folder, run } = setUp({ ageMs: 240_000 });
    run(start, 601);
    const { from, to } = readerOf(folder).range();
    expect(to - from).toBeGreaterThanOrEqual(240_000);
    expect(to - from).toBeLessThanOrEqual(300_000);
  });

  test('a flood of logs pushes out older logs, which is said, and no figures', () => {
    const { folder, recorder, run } = setUp({ bytes: 4_000_000 });
    for (let second = 0; second < 20; second++) {
      run(start + 1000 * second, 1);
      for (let line = 0; line < 500; line++)
        recorder.log(logEntry(start + 1000 * second, randomBytes(900).toString('hex')));
      expect(diskUsage(folder)).toBeLessThanOrEqual(4_000_000);
    }
    recorder.log(logEntry(start + 19_000, 'the last'));
    recorder.close();
    expect(readerOf(folder).range()).toEqual({ from: start, to: start + 19_000 });
    expect(messagesIn(folder).at(-1)).toBe('the last');
    const notices = [...logsNewestFirst(openParts(folder)(), always)].flatMap((batch) => batch.notices);
    expect(notices).toContain('older logs were removed, to keep the recording to its size');
  });

  test('on a disk that others have filled it pauses, keeps what it has, and goes on after a gap', () => {
    const disk = { free: 5e9, total: 1e10 };
    const { folder, problems, run } = setUp({ bytes: 1e6, diskSpace: () => disk });
    run(start, 30);
    disk.free = 1e6;
    run(start + 30_000, 300);
    const [size, { to }] = [diskUsage(folder), readerOf(folder).range()];
    run(start + 330_000, 30);
    expect(diskUsage(folder)).toBe(size);
    disk.free = 5e9;
    run(start + 360_000, 5);
    expect(problems).toEqual([expect.stringContaining('the disk is nearly full'), null]);
    const reader = readerOf(folder);
    expect(reader.range()).toEqual({ from: start, to: start + 364_000 });
    expect(reader.snapshotAt(start + 340_000).gap).toEqual({ from: to, to: start + 360_000 });
  });

  test('on a disk that it would fill itself, its oldest hours go', () => {
    const diskSpace = (folder) => ({ total: 1e6, free: 50_000 + 120_000 - diskUsage(folder) });
    const { folder, problems, run } = setUp({ bytes: 1e6, diskSpace });
    for (let hour = 0; hour < 20; hour++) run(start + hour * hourMs, 60);
    expect(diskUsage(folder)).toBeLessThanOrEqual(120_000);
    expect([problems, readerOf(folder).range().to]).toEqual([[], start + 19 * hourMs + 59_000]);
  });

  test('a folder that someone removes is made again', () => {
    const { folder, problems, run } = setUp();
    run(start, 5);
    rmSync(folder, { recursive: true });
    run(start + 5000, 5);
    expect([problems, readerOf(folder).range().to]).toEqual([['no such file', null], start + 9000]);
  });
});

describe('a clock that jumps forward past the age', () => {
  test.for([
    ['half an hour', hourMs / 2],
    ['a year', 365 * 24 * hourMs],
  ])('by %s removes nothing, and what it stamped ages out like the rest', ([, jumpMs]) => {
    const { folder, run } = setUp({ ageMs: 240_000 });
    run(start, 100);
    run(start + jumpMs, 40);
    run(start + 140_000, 40);
    expect(readerOf(folder).range()).toEqual({ from: start, to: start + 179_000 });
    run(start + 180_000, 250);
    expect(partsInFolder(folder).filter(({ from }) => from < start + 140_000 || from >= start + jumpMs)).toEqual([]);
  });

  test('while the recorder is stopped removes nothing, however often it starts', () => {
    const { folder, recorder, run } = setUp({ ageMs: 240_000 });
    run(start, 100);
    recorder.close();
    for (let day = 1; day <= 20; day++)
      new SimulatedFleet({ workers: 1 }).run(recorderIn(folder, { ageMs: 240_000 }), start + day * 24 * hourMs, 2);
    expect(readerOf(folder).range().from).toBe(start);
  });
});

describe('a clock that steps back', () => {
  test('changes no file, and the later recording of a time is the one shown', () => {
    const { folder, recorder, run } = setUp();
    const first = run(start, 120);
    recorder.close();
    const contents = (names) => names.map((name) => readFileSync(join(folder, name)));
    const names = readdirSync(folder);
    const before = contents(names);
    const second = run(start + 30_000, 30);
    recorder.close();
    expect(contents(names)).toEqual(before);
    const reader = readerOf(folder);
    const waitingAt = (second) => reader.snapshotAt(start + 1000 * second).snapshot.queues[0].delayed;
    const live = [first[10], second[10], second[11], first[100]];
    expect([10, 40, 41, 100].map(waitingAt)).toEqual(live.map(({ queues }) => queues[0].delayed));
    expect(reader.range().to).toBe(start + 59_000);
  });

  test('to before the start loses nothing, and leaves a range that can be walked', () => {
    const { folder, run } = setUp();
    for (const from of [start, start - 24 * hourMs]) for (const later of [0, 2000]) run(from + later, 1);
    const reader = readerOf(folder);
    const times = [reader.range().from];
    while (reader.step(times.at(-1), 1)) times.push(reader.step(times.at(-1), 1));
    expect(times).toEqual([start - 24 * hourMs, start].flatMap((from) => [from, from + 2000]));
  });
});

test('a recorder that starts again stores only the entries that the last one had not', () => {
  const { folder, recorder, run } = setUp();
  const history = [1, 2, 2, 2, 3, 4].map((second, at) => logEntry(start + 1000 * second, `job ${at} token=abc`));
  run(start, 3);
  for (const entry of history.slice(0, 3)) recorder.log(entry);
  recorder.close();
  const unstored = new UnstoredLogs(partsInFolder(folder), { from: start - hourMs, to: start + hourMs });
  const drifted = history.map((entry) => ({ ...entry, time: entry.time + 3 }));
  expect(unstored.select(drifted)).toEqual(drifted.slice(3));
  const other = [start - 2 * hourMs, start - 60_000].map((time) => logEntry(time, 'late', { service: 'other' }));
  expect(unstored.select(other)).toEqual(other.slice(1));
});
