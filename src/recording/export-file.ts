import { open, rm } from 'node:fs/promises';
import { describeError, HivetopError, UsageError } from '../errors.ts';
import type { LogEntry } from '../model/log-entry.ts';
import { decodeLogs, LogEncoder, partsWithLogs } from '../protocols/recording-format/logs.ts';
import { type FileKind, fileKinds, fileName, type Part, sectionLine } from '../protocols/recording-format/parts.ts';
import type { Json } from '../protocols/recording-format/patch.ts';
import { type Chain, firstLine, noFile, RecordIndex, type TimeRange } from '../protocols/recording-format/records.ts';
import { cleanName } from '../text/clean.ts';
import type { RecordingReader } from './reader.ts';
import { encodeEvents, FrameEncoder } from './recorder.ts';

/** What to save. `logRange` is the part of `range` whose logs come from the recording, and `laterLogs` are the rest. */
export type Excerpt = {
  readonly reader: RecordingReader;
  readonly range: TimeRange;
  /** It begins earlier than `range` where servers told of the time before the first snapshot. */
  readonly eventRange: TimeRange;
  readonly logRange: TimeRange;
  readonly laterLogs: readonly LogEntry[];
};

/** Chains that lie within the range are copied as they are, and `trim` makes anew those that reach into it. */
function cut(index: RecordIndex, { from, to }: TimeRange, trim: (chain: Chain) => Buffer[]): Buffer[] {
  return index
    .chains()
    .filter((chain) => chain.to >= from && chain.from <= to)
    .flatMap((chain) => (chain.from >= from && chain.to <= to ? [index.bytes(chain)] : trim(chain)));
}

function encodeLogs(entries: readonly LogEntry[], notices: readonly string[], time: number): Buffer[] {
  const encoder = new LogEncoder();
  for (const notice of notices) encoder.addNotice(notice);
  const records = entries.flatMap((entry) => (encoder.add(entry) ? [encoder.take(time)] : []));
  return [...records, encoder.take(time)].filter((record) => record !== null);
}

function recordsOf(part: Part, { reader, range, eventRange, logRange }: Excerpt): Record<FileKind, Buffer[]> {
  const { frames, trends, events } = reader;
  // The frame that stands at the start of the range may be a few seconds older.
  const first = reader.snapshotAt(range.from);
  const from = first && !first.gap && first.place.part === part ? Math.min(first.place.time, range.from) : range.from;
  const logs = new RecordIndex(part.files.logs ?? noFile);
  return {
    fleet: cut(frames.index(part), { from, to: range.to }, (chain) => {
      const encoder = new FrameEncoder();
      return frames
        .placesIn(part, { from: Math.max(from, chain.from), to: Math.min(range.to, chain.to) })
        .filter((place) => place.chain === chain && frames.isWhole(place))
        .map((place) => encoder.encode({ from: place.from, to: place.time }, frames.frame(place) as unknown as Json));
    }),
    trends: cut(trends.index(part), range, () => []),
    events: cut(events.index(part), eventRange, (chain) => {
      const within = events.read(part, chain).filter(({ time }) => time >= eventRange.from && time <= eventRange.to);
      return within.length > 0 ? [encodeEvents(within, Math.min(chain.to, range.to))] : [];
    }),
    logs: cut(logs, logRange, (chain) => {
      const { entries, notices } = decodeLogs(logs, chain, logRange);
      return encodeLogs(entries, notices, Math.min(chain.to, logRange.to));
    }),
  };
}

function section(part: Pick<Part, 'number' | 'from'>, kind: FileKind, records: readonly Buffer[]): Buffer {
  const file = Buffer.concat([firstLine('recording'), ...records]);
  return Buffer.concat([sectionLine(fileName(part, kind), file.length), file]);
}

/** An excerpt as one file, a piece at a time. */
export function* exportedFile(excerpt: Excerpt): Generator<Buffer> {
  const { reader, range, laterLogs } = excerpt;
  yield firstLine('export');
  let number = 0;
  for (const part of partsWithLogs(reader.parts(), range)) {
    const records = recordsOf(part, excerpt);
    if (fileKinds.every((kind) => records[kind].length === 0)) continue;
    number++;
    for (const kind of fileKinds) if (part.files[kind]) yield section({ number, from: part.from }, kind, records[kind]);
  }
  const [first] = laterLogs;
  if (first) yield section({ number: number + 1, from: first.time }, 'logs', encodeLogs(laterLogs, [], range.to));
}

/** Writes a new, private file. One that could not be finished is removed. */
export async function saveNewFile(path: string, pieces: Iterable<Buffer | string>): Promise<void> {
  const file = await open(path, 'wx', 0o600).catch((error: NodeJS.ErrnoException) => {
    const cause = { EEXIST: 'it already exists', ENOENT: 'its folder does not exist' }[error.code ?? ''];
    throw new UsageError(`cannot save ${cleanName(path)}: ${cause ?? describeError(error)}`);
  });
  try {
    for (const piece of pieces) await file.appendFile(piece);
  } catch (error) {
    await rm(path, { force: true });
    throw new HivetopError(`cannot save ${cleanName(path)}: ${describeError(error)}`);
  } finally {
    await file.close();
  }
}
