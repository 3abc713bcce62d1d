import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { excerptOf, saveExcerpt } from '../../src/recording/export.ts';
import { asMarkdownText, markdownOf } from '../../src/recording/markdown.ts';
import { tempDir } from '../support/processes.ts';
import {
  always,
  differences,
  logEntry,
  messagesIn,
  readerOf,
  recorderIn,
  SimulatedFleet,
  start,
} from './simulated-fleet.ts';

const minute = (count) => start + count * 60_000;
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

describe('an hour and a quarter, with a finding from minute 10 and a gap from minute 20 to 30', () => {
  const folder = tempDir();
  const live = [];

  beforeAll(() => {
    const fleet = new SimulatedFleet({ workers: 4, queues: 2, services: 2 });
    const recorder = recorderIn(folder, { ageMs: 8 * 1_800_000 });
    for (let at = 0; at < 75; at++) {
      if (at >= 20 && at < 30) continue;
      fleet.failing = at === 10 || at === 11;
      fleet.state = at === 40 || at === 41 ? 'retrying' : 'connected';
      live.push(...fleet.run(recorder, minute(at), 60));
      recorder.log(logEntry(minute(at) + 30_000, `minute ${at}`, { level: fleet.failing ? 4 : 7 }));
    }
    recorder.close();
  }, 120_000);

  test('each snapshot is the live one', () => {
    const reader = readerOf(folder);
    const sampled = live.filter(({ time }, at) => at % 37 === 0 && reader.snapshotAt(time).place.time === time);
    expect(sampled.length).toBeGreaterThan(90);
    expect(sampled.flatMap((one) => differences(one, reader.snapshotAt(one.time).snapshot))).toEqual([]);
    expect(new Set(sampled.flatMap(({ findings }) => findings.map(({ kind }) => kind)))).toContain('errors');
  });

  test('the gap is a gap at every zoom, as is the lost source, and a new part is none', () => {
    const reader = readerOf(folder);
    expect(reader.snapshotAt(minute(25)).gap).toEqual({ from: minute(20) - 1000, to: minute(30) });
    const emptyCells = (end, minutes, cells) => {
      const { trends, time } = reader.at(minute(end), minutes * 60_000);
      const trend = trends.trend('fleet', '', 'jobsPerSec', time, minutes * 60_000, cells);
      return trend.flatMap((value, at) => (value === null ? [end - minutes + (at * minutes) / cells] : []));
    };
    expect(emptyCells(32, 15, 15)).toEqual([20, 21, 22, 23, 24, 25, 26, 27, 28, 29]);
    expect(emptyCells(74, 74, 74)).toEqual([20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 40]);
    expect(emptyCells(70, 1440, 288).filter((at) => at >= 0)).toEqual([20, 25]);
    expect([reader.step(minute(25), -1), reader.step(minute(25), 1)]).toEqual([minute(20) - 1000, minute(30)]);
    expect([reader.parts().length, reader.snapshotAt(minute(60) + 500).gap]).toEqual([3, null]);
  });

  test.each([5, 60, 1440])('a chart of %i minutes has the mean of the live figures', (minutes) => {
    const { trends, time } = readerOf(folder).at(minute(14), minutes * 60_000);
    const [value] = trends.trend('service', 'service-0', 'errorsPerSec', time, minutes * 60_000, 1);
    const within = live.filter((one) => one.time > time - minutes * 60_000 && one.time <= time);
    expect(value / mean(within.map(({ services }) => services[0].metrics.errorsPerSec))).toBeCloseTo(1, 1);
  });

  test('a jump to a finding lands on the first snapshot that has it', () => {
    const reader = readerOf(folder);
    const first = live.find(({ findings }) => findings.length > 0);
    expect(reader.finding(start, 1)).toMatchObject({ time: first.time, text: first.findings[0].text });
    expect(reader.finding(first.time, -1)).toBeNull();
    expect(reader.finding(minute(70), -1)).toMatchObject({ time: minute(40), subject: 'redis://shop' });
    expect(reader.finding(minute(70), 1)).toBeNull();
  });

  test('a scope narrows rows and findings', () => {
    const at = (scope) => readerOf(folder, scope).snapshotAt(minute(11)).snapshot;
    const errors = ({ findings }) => findings.filter(({ kind }) => kind === 'errors').map(({ subject }) => subject);
    expect([at({ service: 'service-1' }).workers.length, errors(at({ service: 'service-1' }))]).toEqual([2, []]);
    expect([at({ host: 'app-0' }).workers.length, errors(at({ host: 'app-0' }))]).toEqual([2, ['service-0']]);
  });

  test('an exported span has its snapshots, events, trends and logs, and no others', async () => {
    const [file, reader] = [join(tempDir(), 'span'), readerOf(folder)];
    const range = { from: minute(10) + 20_000, to: minute(33) + 20_000 };
    await saveExcerpt(excerptOf(reader, range), file, 'recording');
    const copy = readerOf(file);
    expect(copy.range()).toEqual(range);
    for (const time of [range.from, minute(16), minute(25), range.to]) {
      const [ours, theirs] = [reader, copy].map((one) => one.at(time, 300_000));
      expect([theirs.snapshot, theirs.gap]).toEqual([ours.snapshot, ours.gap]);
    }
    const events = (one, within) =>
      one.events.within(within, Infinity, () => true).map(({ time, text }) => [time, text]);
    expect(events(copy, always)).toEqual(events(reader, range));
    expect(messagesIn(file)).toEqual([10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 30, 31, 32].map((at) => `minute ${at}`));
    const hourChart = (one) =>
      one.at(range.to, 3_600_000).trends.trend('fleet', '', 'jobsPerSec', minute(33), 1_320_000, 22);
    expect(hourChart(copy)).toEqual(hourChart(reader));
  });

  test('Markdown tells of the finding, the gap and the errors', () => {
    const text = markdownOf(excerptOf(readerOf(folder), always));
    expect(text).toMatch(
      /\| raised \| service-0 \|[\s\S]*\| cleared \| service-0 \|[\s\S]*\| gap \| +\| nothing was recorded for 10m/,
    );
    expect(text).toMatch(/## Errors in the logs[\s\S]*\| 2 \|.*\| service-0 \| minute /);
  });

  test('a span with nothing in it is refused', () => {
    for (const [from, to] of [
      [22, 25],
      [-9, -1],
      [80, 90],
    ])
      expect(() => excerptOf(readerOf(folder), { from: minute(from), to: minute(to) })).toThrow(
        'nothing was recorded in',
      );
  });
});

test('a finding that comes and goes between two stored snapshots of a busy fleet is stored', () => {
  const [folder, fleet] = [tempDir(), new SimulatedFleet()];
  const recorder = recorderIn(folder);
  const live = Array.from({ length: 20 }, (_, second) => {
    fleet.state = second % 7 === 6 ? 'retrying' : 'connected';
    return fleet.run(recorder, start + 1000 * second, 1)[0];
  });
  const reader = readerOf(folder);
  const ids = ({ findings }) => findings.map(({ id }) => id);
  expect(live.map(({ time }) => ids(reader.snapshotAt(time).snapshot))).toEqual(live.map(ids));
  expect(live.filter(({ time }) => reader.snapshotAt(time).place.time === time).length).toBeLessThan(15);
});

test.each([
  ['a | b\n# c', 'a \\| b \\# c'],
  ['<img src=x> &lt;', '&lt;img src=x&gt; &amp;lt;'],
  ['![a](http://b) www.c.example', '!\\[a\\](http\\://b) www\\.c.example'],
  ['@here `a` *b* _c_ ~d~ $e$ :fire:', '@&#8203;here \\`a\\` \\*b\\* \\_c\\_ \\~d\\~ \\$e\\$ \\:fire:'],
  ['send_mail at 03:05:10', 'send_mail at 03:05:10'],
])('in Markdown, %j stays text', (text, escaped) => {
  expect(asMarkdownText(text)).toBe(escaped);
});
