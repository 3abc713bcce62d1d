import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readFrames } from '../../src/systems/keepers/docker/frames.ts';
import { OutputCursor } from '../../src/systems/kit/containers/output-cursor.ts';

const start = Date.parse('2030-01-01T00:00:00Z');
const stamp = (ms) => new Date(start + ms).toISOString().replace('Z', '000000Z');

async function read(cursor, stream) {
  const texts = [];
  for await (const lines of cursor.read([stream])) texts.push(...lines.map(({ text }) => text));
  return texts;
}

function pieces(whole, size) {
  return Array.from({ length: Math.ceil(whole.length / size) }, (_, at) => whole.slice(at * size, (at + 1) * size));
}

function frame(stream, bytes) {
  const header = Buffer.from([stream, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(bytes.length, 4);
  return Buffer.concat([header, bytes]);
}

test("Docker's frames give whole lines, however the engine and the link cut them", () => {
  const line = fc.tuple(fc.constantFrom(1, 2), fc.string({ unit: fc.constantFrom('a', 'é', '語'), minLength: 1 }));
  const sizes = fc.integer({ min: 1, max: 60 });
  return fc.assert(
    fc.asyncProperty(fc.array(line), sizes, sizes, async (lines, stored, sent) => {
      const frames = lines.flatMap(([stream, text], at) =>
        pieces(Buffer.from(`${text}\n`), stored).map((part) =>
          frame(stream, Buffer.concat([Buffer.from(`${stamp(at)} `), part])),
        ),
      );
      expect(await read(new OutputCursor(), readFrames(pieces(Buffer.concat(frames), sent)))).toEqual(
        lines.map(([, text]) => text),
      );
    }),
  );
});

test('a stream that breaks anywhere is taken up again with no line missed or repeated', () =>
  fc.assert(
    fc.asyncProperty(fc.array(fc.constantFrom(0, 1, 400, 1000)), fc.array(fc.nat(400)), async (gaps, breaks) => {
      let time = 0;
      const lines = gaps.map((gap, at) => {
        time += gap;
        return { time, text: `line ${at}` };
      });
      const [cursor, seen] = [new OutputCursor(), []];
      for (const length of [...breaks, undefined]) {
        const wanted = lines.filter((line) => start + line.time >= (cursor.sinceSec ?? 0) * 1000);
        async function* stream() {
          yield {
            text: wanted
              .map((line) => `${stamp(line.time)} ${line.text}\n`)
              .join('')
              .slice(0, length),
          };
          if (length !== undefined) throw new Error('cut');
        }
        try {
          for await (const batch of cursor.read([stream()])) seen.push(...batch.map(({ text }) => text));
        } catch (error) {
          expect(error.message).toBe('cut');
        }
      }
      expect(seen).toEqual(lines.map(({ text }) => text));
    }),
  ));

test("a remark of the keeper's own is no line of the worker's", async () => {
  const text = `unable to retrieve container logs for containerd://0123456789abcdef\n${stamp(0)} ready`;
  expect(await read(new OutputCursor(), [{ text }])).toEqual(['ready']);
});

test("a terminal's long line is whole, without the times that Docker puts into it", async () => {
  const piece = 'x'.repeat(2 ** 14);
  const text = `${stamp(0)} ${piece}${stamp(0)} end\r\n`;
  expect(await read(new OutputCursor(), [{ text }])).toEqual([`${piece}end`]);
});
