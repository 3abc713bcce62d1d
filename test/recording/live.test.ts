import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { LogStore } from '../../src/logs/store.ts';
import { MemoryStore } from '../../src/recording/memory-store.ts';
import { RecordingReader } from '../../src/recording/reader.ts';
import { followFleet, Recorder } from '../../src/recording/recorder.ts';
import { openTimeline } from '../../src/recording/timeline.ts';
import { Session } from '../../src/session.ts';
import { createBullQueue } from '../support/bullmq.ts';
import { eventually, onCleanup, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';
import { startSupervisord } from '../support/supervisord.ts';
import { recordedUntil, startRecorder, startServerWithBacklog, stop } from './recorders.ts';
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

async function open(settings) {
  const session = await Session.open({ ...defaultSettings, ...settings });
  onCleanup(() => session.close());
  const logs = new LogStore();
  const timeline = openTimeline(session, logs);
  const until = (holds) => eventually(() => holds(session.fleet.snapshot) && session.fleet.snapshot, 90_000);
  return { session, logs, timeline, until };
}

const waiting =
  (count) =>
  ({ queues }) =>
    queues[0]?.waiting === count;

describe.concurrent('on real servers', { timeout: 240_000 }, () => {
  test('a replay has the figures, findings and events of the live run', async () => {
    const [redis, folder] = [await startRedis(), tempDir()];
    const [app, queue] = [sidekiqApp(redis), await createBullQueue(redis)];
    const command = queue
      .workerCommand()
      .map((word) => `'${word}'`)
      .join(' ');
    const [keeper] = await Promise.all([startSupervisord({ mail: { command } }), app.start()]);
    app.feed(5, { seconds: 0.2 });
    let failTimes = 0;
    queue.feed(10, () => ({ ms: 30, failTimes }));
    const { session, until } = await open({ sources: [redis.url, keeper.url] });
    const [recorder, live] = [recorderIn(folder), new Map()];
    followFleet(session.fleet, session.settings.thresholds, recorder);
    session.fleet.subscribe(() =>
      live.set(session.fleet.snapshot.time, [...(live.get(session.fleet.snapshot.time) ?? []), session.fleet.snapshot]),
    );
    const finding =
      (wanted) =>
      ({ findings }) =>
        findings.some(({ kind }) => kind === wanted);

    await until(({ services }) => services.filter(({ metrics }) => metrics.jobsPerSec > 0).length >= 2);
    failTimes = 1;
    await until(finding('errors'));
    await keeper.call('stopProcess', 'mail');
    await until(finding('unserved'));
    await keeper.kill();
    await until(finding('unreachable'));
    session.close();
    recorder.close();

    const reader = readerOf(folder);
    const times = [...live.keys()].filter((time) => time >= reader.range().from);
    const replayed = times.map((time) => reader.snapshotAt(time).snapshot);
    const ids = ({ findings }) => findings.map(({ id }) => id).sort();
    // Two sources may answer within one millisecond, and the first snapshot is then the one stored.
    const liveAt = (time) => live.get(time)[0];
    const alone = times.filter((time) => live.get(time).length === 1);
    expect(alone.map((time) => ids(replayed[times.indexOf(time)]))).toEqual(alone.map(liveAt).map(ids));
    const stored = replayed.filter(({ time }, at) => time === times[at] && alone.includes(time));
    expect(stored.length).toBeGreaterThan(5);
    expect(stored.flatMap((snapshot) => differences(liveAt(snapshot.time), snapshot))).toEqual([]);
    const told = (events) => events.map(({ time, kind, text }) => `${time} ${kind} ${text}`).sort();
    expect(told(reader.events.within(always, Infinity, () => true))).toEqual(told(session.fleet.events.entries));
  });

  test('a dashboard with no recording goes back over what it saw, stores nothing, and can save it', async () => {
    const { url, queue } = await startServerWithBacklog(3);
    const { logs, timeline, until } = await open({ sources: [url] });
    const early = await until(waiting(3));
    await eventually(() => timeline.range()?.to >= early.time);
    const { to } = timeline.range();
    logs.append(logEntry(to, 'early'));
    await queue.add(2);
    const late = await until(waiting(5));
    logs.append(logEntry(late.time, 'late'));
    await eventually(() => timeline.range().to >= late.time);

    expect([to, timeline.range().to].map((time) => timeline.at(time, 60_000).snapshot.queues[0].waiting)).toEqual([
      3, 5,
    ]);
    expect(timeline.logs(to, 10).map(({ message }) => message)).toEqual(['early']);
    expect(readdirSync(process.env.HOME, { recursive: true })).toEqual([]);
    const file = join(tempDir(), 'seen.hivetop');
    await timeline.export({ from: early.time - 60_000, to: Date.now() }, file, 'recording');
    expect([readerOf(file).snapshotAt(to).snapshot.queues[0].waiting, messagesIn(file)]).toEqual([
      3,
      ['early', 'late'],
    ]);
  });

  test("a dashboard has its context's recording behind it, with a gap between", async () => {
    const [{ url, queue }, folder] = [await startServerWithBacklog(3), tempDir()];
    const recorder = await startRecorder(folder, [url]);
    const recorded = await recordedUntil(folder, waiting(3));
    await stop(recorder);
    await queue.add(2);
    const { to } = readerOf(folder).range();
    await eventually(() => Date.now() > to + 3000);
    const { timeline, until } = await open({ sources: [url], recording: folder });
    const { time } = await until(waiting(5));
    await eventually(() => timeline.range().to >= time);
    expect(
      [recorded.time, timeline.range().to].map((at) => timeline.at(at, 60_000).snapshot.queues[0].waiting),
    ).toEqual([3, 5]);
    expect(timeline.at(to + 2500, 60_000).gap).toEqual({ from: to, to: timeline.step(to, 1) });
  });

  test('a recording that cannot be read leaves the dashboard its own past', async () => {
    const [{ url }, recording] = [await startServerWithBacklog(3), join(tempDir(), 'notes')];
    writeFileSync(recording, 'hello');
    const { timeline } = await open({ sources: [url], recording });
    await eventually(() => waiting(3)(timeline.at(Date.now(), 60_000).snapshot));
    expect(timeline.problem).toContain('it is not a file that hivetop export saved');
  });
});

test('the past in memory keeps to its size, and has the true totals of a fleet that it lists in part', () => {
  const [store, fleet] = [new MemoryStore(200_000), new SimulatedFleet({ workers: 20, queues: 2, services: 2 })];
  const recorder = new Recorder(store, { maxWorkers: 10, cpuShare: Infinity });
  const live = fleet.run(recorder, start, 400).at(-1);
  recorder.flush();
  const sizes = store.parts.flatMap(({ files }) => Object.values(files).map((file) => file.size()));
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(200_000);
  const reader = new RecordingReader(() => store.parts, {});
  const { totals, workers, sources } = reader.snapshotAt(live.time).snapshot;
  expect(reader.range().from).toBeGreaterThan(start);
  expect([workers.length, differences(live.totals, totals)]).toEqual([10, []]);
  expect(sources[0].notices).toEqual([expect.stringContaining('of 20 workers, only some are listed')]);
});
