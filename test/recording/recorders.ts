import assert from 'node:assert/strict';
import { createBullQueue } from '../support/bullmq.ts';
import { startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { readerOf } from './simulated-fleet.ts';

export const iso = (time) => new Date(time).toJSON();
export const endOf = (folder) => readerOf(folder).range().to;

export async function startServerWithBacklog(count) {
  const server = await startRedis();
  const queue = await createBullQueue(server);
  await queue.add(count);
  return { url: server.url, queue };
}

export async function startRecorder(folder, args, options) {
  const recorder = startHivetop(['record', ...args, ...(folder ? ['--dir', folder] : [])], options);
  await eventually(() => assert.match(recorder.stderr, /^hivetop: recording in /m) ?? true, 60_000);
  return recorder;
}

export async function stop(recorder) {
  recorder.signal('SIGTERM');
  assert.equal(await recorder.exited, 0, recorder.stderr);
}

/** Waits until `holds` is true of a recording's last snapshot, and gives that. */
export function recordedUntil(folder, holds) {
  return eventually(() => {
    const reader = readerOf(folder);
    const { snapshot } = reader.snapshotAt(reader.range().to);
    return holds(snapshot) && snapshot;
  }, 90_000);
}
