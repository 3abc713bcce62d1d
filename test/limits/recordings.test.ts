import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fileName } from '../../src/protocols/recording-format/parts.ts';
import { ChainEncoder, firstLine } from '../../src/protocols/recording-format/records.ts';
import { makeFrame } from '../../src/recording/frame.ts';
import { SimulatedFleet, start } from '../recording/simulated-fleet.ts';
import { tempDir } from '../support/processes.ts';
import { capped } from './capped.ts';

const frame = makeFrame(new SimulatedFleet({ workers: 1, queues: 1, services: 1 }).poll(start), Infinity);

/** Each file is one chain, with a record each second. */
function recordingOf(files) {
  const folder = tempDir();
  for (const [kind, values] of Object.entries(files)) {
    const encoder = new ChainEncoder(kind === 'logs' ? 'L' : 'S');
    const records = values.map((value, at) => encoder.encode({ from: start, to: start + 1000 * at }, value));
    writeFileSync(
      join(folder, fileName({ number: 1, from: start }, kind)),
      Buffer.concat([firstLine('recording'), ...records]),
    );
  }
  return `recording://${folder}`;
}

test('a chain of snapshots is read up to the record that takes it past 4 MiB', async () => {
  const patch = { change: { value: { ...frame, more: Array(500_000).fill({}) } }, numbers: [] };
  const { code, stderr } = await capped(['top', recordingOf({ fleet: [frame, ...Array(12).fill(patch)] })]);
  expect([code, stderr]).toEqual([0, expect.stringMatching(/as recorded at .*:03,/)]);
});

test('so is a chain of logs, and a notice says that entries are left out', async () => {
  const column = (value) => Array(200_000).fill(value);
  const time = column(0).with(0, start);
  const batch = { writers: [['a', null, null, 1]], writer: column(0), time, level: column(7), message: column('m') };
  const { code, stderr } = await capped(['logs', recordingOf({ fleet: [frame], logs: Array(16).fill(batch) })]);
  expect([code, stderr]).toEqual([0, expect.stringContaining('some entries are left out, as their file is damaged')]);
});
