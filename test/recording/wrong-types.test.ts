// A record may pass its checksums and still hold something else, as after an edit by hand.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { HivetopError } from '../../src/errors.ts';
import { fileName } from '../../src/protocols/recording-format/parts.ts';
import { ChainEncoder, firstLine } from '../../src/protocols/recording-format/records.ts';
import { excerptOf } from '../../src/recording/export.ts';
import { makeFrame } from '../../src/recording/frame.ts';
import { markdownOf } from '../../src/recording/markdown.ts';
import { hivetop } from '../support/cli.ts';
import { tempDir } from '../support/processes.ts';
import { openView } from '../ui/view.ts';
import { always, readerOf, SimulatedFleet, start } from './simulated-fleet.ts';

const fleet = new SimulatedFleet({ workers: 2, queues: 1, services: 1 });
fleet.failing = true;
const state = Array.from({ length: 30 }, (_, at) => fleet.poll(start + 1000 * at)).at(-1);

function pathsIn(value, path = []) {
  const members = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  return members.flatMap(([key, member]) => [[...path, key], ...pathsIn(member, [...path, key])]);
}

function replaced(whole, path, value) {
  const copy = structuredClone(whole);
  path.slice(0, -1).reduce((inner, key) => inner[key], copy)[path.at(-1)] = value;
  return copy;
}

function save(frames, folder = tempDir()) {
  const records = frames.map((frame, at) => {
    return new ChainEncoder('S').encode({ from: start + 1000 * Math.max(0, at - 1), to: start + 1000 * at }, frame);
  });
  const file = join(folder, fileName({ number: 1, from: start }, 'fleet'));
  writeFileSync(file, Buffer.concat([firstLine('recording'), ...records]));
  return folder;
}

test.for([Infinity, 1])(
  'with any value of a frame of up to %s workers replaced, Markdown is clean or refused',
  (most) => {
    const [frame, folder, faults] = [makeFrame(state, most), tempDir(), []];
    for (const path of pathsIn(frame)) {
      for (const value of [undefined, null, 7, 'seven', [null], { toString: 1 }]) {
        try {
          const text = markdownOf(excerptOf(readerOf(save([replaced(frame, path, value)], folder)), always));
          expect(text).not.toMatch(/NaN|undefined|object/);
        } catch (error) {
          const isNamed = error instanceof HivetopError && /is not in hivetop's format: \w+/.test(error.message);
          if (!isNamed) faults.push(`${path.join('.')} = ${JSON.stringify(value)}: ${error.message}`);
        }
      }
    }
    expect(faults).toEqual([]);
  },
);

test('each command names the snapshot and the field, and the other snapshots can still be read', async () => {
  const frame = makeFrame(state, Infinity);
  const url = `recording://${save([frame, replaced(frame, ['findings', 0, 'text'], 7)])}`;
  for (const [command, ...flags] of [['export', '--markdown'], ['top'], ['check'], ['logs']]) {
    const { code, stderr } = await hivetop([command, url, ...flags]);
    expect([command, code, stderr]).toEqual([
      command,
      3,
      expect.stringMatching(/^hivetop: the recording's snapshot of .*:01 is not .*: findings\.0\.text must be text\n$/),
    ]);
  }
  expect(await hivetop(['top', url, '--at', new Date(start).toJSON()])).toMatchObject({ code: 0 });
});

test('the screen says why it does not show such a snapshot, and stays where it is', async () => {
  const frame = makeFrame(state, Infinity);
  const view = await openView(`recording://${save([replaced(frame, ['findings', 0, 'kind'], 'odd'), frame])}`);
  await view.press('[');
  expect(view.text()).toContain('findings.0.kind');
  expect(view.lines()[0]).toMatch(/RECORDING .*:01/);
});
