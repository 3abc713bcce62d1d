import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { appendFileSync, readdirSync, readFileSync, statSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually, onCleanup, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { endOf, iso, recordedUntil, startRecorder, startServerWithBacklog, stop } from './recorders.ts';
import { always, diskUsage, messagesIn, readerOf } from './simulated-fleet.ts';

const waitingAt = async (folder, ...args) => (await topJson(`recording://${folder}`, ...args)).queues[0].waiting;

describe.concurrent('hivetop record', { timeout: 180_000 }, () => {
  test('a second recorder is refused; after KILL and a torn file, all before opens and the next goes on', async () => {
    const [{ url, queue }, folder] = [await startServerWithBacklog(3), tempDir()];
    const first = await startRecorder(folder, [url]);
    await recordedUntil(folder, ({ queues }) => queues[0]?.waiting === 3);
    const second = await hivetop(['record', url, '--dir', folder]);
    expect(second).toMatchObject({ code: 2, stderr: expect.stringContaining(`(pid ${first.pid} on `) });
    const { time } = await recordedUntil(folder, (snapshot) => snapshot.queues[0]?.waiting === 3);
    await recordedUntil(folder, (snapshot) => snapshot.time > time);
    await first.kill();

    const end = endOf(folder);
    const file = join(
      folder,
      readdirSync(folder).findLast((name) => name.endsWith('.fleet')),
    );
    truncateSync(file, statSync(file).size - 5);
    expect(endOf(folder)).toBeGreaterThanOrEqual(time);
    expect(endOf(folder)).toBeLessThan(end);
    expect(await waitingAt(folder)).toBe(3);

    await queue.add(2);
    const third = await startRecorder(folder, [url]);
    await recordedUntil(folder, ({ queues }) => queues[0]?.waiting === 5);
    await stop(third);
    expect([await waitingAt(folder, '--at', iso(time)), await waitingAt(folder)]).toEqual([3, 5]);
    expect(readdirSync(folder).filter((name) => name.endsWith('.lock'))).toEqual([]);
  });

  test('a recorder on another machine keeps this one out for as long as it renews its lock', async () => {
    const [{ url }, folder] = [await startRedis(), tempDir()];
    const lock = join(folder, 'recorder-far.lock');
    writeFileSync(lock, JSON.stringify({ host: 'far-1', place: 'elsewhere', pid: 1 }));
    const renewal = setInterval(() => utimesSync(lock, new Date(), new Date()), 200);
    onCleanup(() => clearInterval(renewal));
    const { code, stderr } = await hivetop(['record', url, '--dir', folder]);
    expect([code, stderr]).toEqual([
      2,
      `hivetop: another hivetop record (pid 1 on far-1) is already recording in ${folder}\n`,
    ]);
    clearInterval(renewal);
    await stop(await startRecorder(folder, [url]));
    expect(readdirSync(folder)).not.toContain('recorder-far.lock');
  });

  test('while no write succeeds it says so once, keeps what it has, and then goes on', async () => {
    const [{ url, queue }, folder] = [await startServerWithBacklog(3), tempDir()];
    const recorder = await startRecorder(folder, [url]);
    const { time } = await recordedUntil(folder, ({ queues }) => queues[0]?.waiting === 3);
    const limitFiles = (bytes) => execFileSync('prlimit', [`--pid=${recorder.pid}`, `--fsize=${bytes}:`]);
    limitFiles(30);
    await eventually(() => recorder.stderr.includes('nothing is being recorded'));
    await queue.add(2);
    expect(await waitingAt(folder)).toBe(3);
    const [end, later] = [endOf(folder), Date.now() + 3000];
    await eventually(() => Date.now() > later);
    limitFiles('unlimited');
    await recordedUntil(folder, ({ queues }) => queues[0]?.waiting === 5);
    await stop(recorder);

    expect(recorder.stderr.match(/nothing is being recorded|recording again/g)).toHaveLength(2);
    expect(await waitingAt(folder, '--at', iso(time))).toBe(3);
    expect(readerOf(folder).snapshotAt(later).gap.from).toBe(end);
    expect(
      readerOf(folder)
        .parts()
        .filter(({ files }) => files.fleet.size() <= 30),
    ).toEqual([]);
  });

  test('a clock that steps back an hour changes nothing that was stored', async () => {
    const [{ url, queue }, folder] = [await startServerWithBacklog(3), tempDir()];
    const clock = join(tempDir(), 'clock.cjs');
    writeFileSync(clock, "const { now } = Date; process.on('SIGUSR2', () => { Date.now = () => now() - 3_600_000; });");
    const recorder = await startRecorder(folder, [url], { env: { NODE_OPTIONS: `--require ${clock}` } });
    const { time } = await recordedUntil(folder, ({ queues }) => queues[0]?.waiting === 3);
    const file = join(
      folder,
      readdirSync(folder).find((name) => name.endsWith('.fleet')),
    );
    const before = readFileSync(file);
    recorder.signal('SIGUSR2');
    await recordedUntil(folder, (snapshot) => snapshot.time < time);
    await queue.add(2);
    await recordedUntil(folder, ({ queues }) => queues[0]?.waiting === 5);
    await stop(recorder);
    expect(readFileSync(file).subarray(0, before.length)).toEqual(before);
    expect([await waitingAt(folder, '--at', iso(time)), await waitingAt(folder)]).toEqual([3, 5]);
  });

  test('--max-age removes the start, and --skip-logs stores no logs', async () => {
    const [{ url }, folder, log] = [await startServerWithBacklog(3), tempDir(), join(tempDir(), 'app.log')];
    writeFileSync(log, 'a line\n');
    const recorder = await startRecorder(folder, [url, `file://${log}`, '--max-age', '10s', '--skip-logs']);
    const { time } = await recordedUntil(folder, () => true);
    await eventually(() => readerOf(folder).range().from > time, 60_000);
    await stop(recorder);
    expect(readerOf(folder).range().from).toBeLessThanOrEqual(Date.now() - 8000);
    const logs = await hivetop(['logs', `recording://${folder}`]);
    expect(logs).toMatchObject({ code: 0, stdout: '', stderr: expect.stringContaining('no logs were recorded') });
  });

  test('--max-size holds under logs of several times that size, and the newest stay', async () => {
    const [folder, log] = [tempDir(), join(tempDir(), 'app.log')];
    writeFileSync(log, '');
    const recorder = await startRecorder(folder, [`file://${log}`, '--max-size', '1MB']);
    for (let round = 0; round < 4; round++) {
      const lines = Array.from({ length: 2000 }, () => `${randomBytes(400).toString('hex')}\n`);
      appendFileSync(log, `${lines.join('')}round ${round}\n`);
      await eventually(() => {
        if (diskUsage(folder) > 1e6) recorder.overflowed = true;
        return messagesIn(folder, always).at(-1) === `round ${round}`;
      }, 60_000);
    }
    await stop(recorder);
    expect([recorder.overflowed, messagesIn(folder).includes('round 0')]).toEqual([undefined, false]);
    expect(recorder.stderr).not.toContain('nothing is being recorded');
  });

  test('a recorder whose stderr has no reader goes on recording through an outage', async () => {
    const [server, folder] = [await startRedis(), tempDir()];
    const recorder = await startRecorder(folder, [server.url]);
    await recordedUntil(folder, ({ sources }) => sources[0].state === 'connected');
    recorder.child.stderr.destroy();
    await server.kill();
    const lost = await recordedUntil(folder, ({ sources }) => sources[0].state === 'retrying');
    await server.restart();
    await recordedUntil(folder, ({ sources }) => sources[0].state === 'connected');
    await stop(recorder);
    const { code, stdout } = await hivetop(['check', `recording://${folder}`, '--at', iso(lost.time)]);
    expect([code, stdout]).toEqual([3, expect.stringContaining('there is no present data')]);
  });

  test('wrong use is one clear line, and stores nothing', async () => {
    const [{ url }, folder] = [await startRedis(['--requirepass', 'right']), tempDir()];
    writeFileSync(join(folder, 'file'), '');
    for (const [args, code, text] of [
      [[url], 2, 'give --dir DIR'],
      [[url, '--dir', join(folder, 'file')], 2, 'it is not a folder'],
      [[url, '--dir', folder, '--max-size', '5'], 2, '--max-size takes 250KB or more'],
      [[url, '--dir', folder, '--max-age', '14'], 2, '--max-age takes 10s or more'],
      [[`recording://${folder}`, '--dir', folder], 2, 'a recording cannot be recorded'],
    ]) {
      const run = await hivetop(['record', ...args]);
      expect([run.code, run.stderr.split('\n')]).toEqual([code, [expect.stringContaining(text), '']]);
    }
    expect(readdirSync(folder)).toEqual(['file']);
    expect((await hivetop(['record', url, '--dir', folder])).code).toBe(3);
  });
});
