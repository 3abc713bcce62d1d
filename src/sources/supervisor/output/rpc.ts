import { formatBytes } from '../../../text/format.ts';
import { asAmount } from '../../../text/wire.ts';
import { type Call, type Client, Fault } from '../client.ts';
import { type Chunk, cursorAfter, type LogFile, markBytes, noBytes, type Wanted } from './files.ts';

/** A range of one file, and its bytes as far as they have come. */
type Reading = {
  readonly file: LogFile;
  readonly from: number;
  readonly bytes: Buffer;
  /** The file has shrunk or gone since its size was read. */
  broken: boolean;
  /** Some bytes were given up on. */
  garbled: boolean;
};

type Range = { readonly reading: Reading; readonly from: number; readonly to: number };

/** Bound the work that a log full of binary data gives the daemon, and the time that it takes. */
const maxRounds = 12;
const maxRetriedRanges = 2000;
const splitInto = 8;

function logCall(verb: 'read' | 'tail', { channel, slots }: LogFile, offset: number, length: number): Call {
  return [`${verb}Process${channel === 'stdout' ? 'Stdout' : 'Stderr'}Log`, slots[0].address, offset, length];
}

/**
 * Supervisord refuses a range that is not UTF-8, but its fault names the position, and the value if it is
 * about one byte. So the good part is asked for again, and the rest in smaller pieces.
 */
function splitAtFault({ reading, from, to }: Range, fault: Fault): Range[] {
  const [, value, first, last = first] = /byte(?: 0x(\w\w)|s) in position (\d+)(?:-(\d+))?/.exec(fault.message) ?? [];
  const [bad, rest] = [from + Number(first), from + Number(last) + 1];
  if (!(bad < rest && rest <= to)) {
    reading.broken = true;
    return [];
  }
  const ranges = bad > from ? [{ reading, from, to: bad }] : [];
  if (value) reading.bytes[bad - reading.from] = Number.parseInt(value, 16);
  else for (let at = bad; at < rest; at++) ranges.push({ reading, from: at, to: at + 1 });
  const step = Math.ceil((to - rest) / splitInto);
  for (let at = rest; at < to; at += step) ranges.push({ reading, from: at, to: Math.min(to, at + step) });
  return ranges;
}

async function fill(client: Client, readings: readonly Reading[]): Promise<void> {
  let ranges = readings
    .map((reading) => ({ reading, from: reading.from, to: reading.from + reading.bytes.length }))
    .filter(({ from, to }) => to > from);
  let budget = maxRetriedRanges;
  for (let round = 1; ranges.length > 0; round++) {
    const results = await client.batch(
      ranges.map(({ reading, from, to }) => logCall('read', reading.file, from, to - from)),
    );
    const next = ranges.flatMap((range, at) => {
      const { reading, from, to } = range;
      const result = results[at];
      if (result instanceof Fault) return splitAtFault(range, result);
      if (typeof result === 'string' && Buffer.byteLength(result) === to - from)
        reading.bytes.write(result, from - reading.from);
      else reading.broken = true;
      return [];
    });
    // Long ranges are the likeliest to be text.
    next.sort((a, b) => b.to - b.from - (a.to - a.from));
    ranges = next.splice(0, round < maxRounds ? budget : 0);
    budget -= ranges.length;
    for (const { reading } of next) reading.garbled = true;
  }
}

/** A line feed stands for each byte that does not come, since blank lines are not shown. */
function plan(file: LogFile, from: number, to: number): Reading {
  return { file, from, bytes: Buffer.alloc(to - from, '\n'), broken: false, garbled: false };
}

type Attempt = { readonly wanted: Wanted; readonly size: number; readonly gap: string | null };

function firstOffset({ wanted: { cursor, limit }, size }: Attempt): number {
  return Math.max(cursor?.offset ?? 0, size - limit);
}

/** Reads each file's new bytes, with those of its mark. Gives the attempts whose file turned out to be another. */
async function readNew(client: Client, attempts: readonly Attempt[], chunks: Map<LogFile, Chunk>): Promise<Attempt[]> {
  const readings = attempts.map((attempt) => {
    const { file, cursor } = attempt.wanted;
    const from = firstOffset(attempt);
    return plan(file, from - (from === cursor?.offset ? cursor.mark.length : Math.min(from, markBytes)), attempt.size);
  });
  await fill(client, readings);
  return attempts.filter((attempt, at) => {
    const { file, cursor } = attempt.wanted;
    const reading = readings[at] as Reading;
    const from = firstOffset(attempt);
    const skipped = cursor ? from - cursor.offset : 0;
    if (reading.broken) return false;
    const mark = reading.bytes.subarray(0, from - reading.from);
    if (from === cursor?.offset && !reading.garbled && !mark.equals(cursor.mark)) return true;
    const tooFast = skipped > 0 ? `${formatBytes(skipped)} came too fast and were skipped` : null;
    chunks.set(file, {
      bytes: reading.bytes.subarray(mark.length),
      cursor: cursorAfter(reading.garbled ? noBytes : reading.bytes, attempt.size),
      midLine: from > 0 && from !== cursor?.offset,
      gap: reading.garbled ? 'it holds so much that is not UTF-8 that parts were skipped' : (tooFast ?? attempt.gap),
      writtenAt: null,
    });
    return false;
  });
}

function fromStart({ wanted, size }: Attempt): Attempt {
  const gap = 'it was rotated or emptied, and Supervisord does not serve the last lines of the old file';
  return { wanted: { ...wanted, cursor: cursorAfter(noBytes, 0) }, size, gap };
}

/** Reads logs through Supervisord, by byte offsets. A file with nothing new is left out. */
export async function readOverRpc(client: Client, files: readonly Wanted[]): Promise<Map<LogFile, Chunk>> {
  const sizes = await client.batch(files.map(({ file }) => logCall('tail', file, 0, 0)));
  const attempts = files.flatMap((wanted, at): Attempt[] => {
    const result = sizes[at];
    const size = Array.isArray(result) ? asAmount(result[1]) : null;
    if (size === null || !Number.isInteger(size) || size === wanted.cursor?.offset) return [];
    const attempt = { wanted, size, gap: null };
    return [size < (wanted.cursor?.offset ?? 0) ? fromStart(attempt) : attempt];
  });
  const chunks = new Map<LogFile, Chunk>();
  const rotated = await readNew(client, attempts, chunks);
  await readNew(client, rotated.map(fromStart), chunks);
  return chunks;
}
