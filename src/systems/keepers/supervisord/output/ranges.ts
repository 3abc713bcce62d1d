import { type Call, type Client, Fault } from '../client.ts';
import type { LogFile } from './files.ts';

/** Stands for a byte that is part of no UTF-8 character. Supervisord does not give its value. */
export const badByte = 0xff;

type Span = readonly [from: number, to: number];

/** Bound the work that binary data gives the daemon, and the time that it takes. */
const maxRounds = 24;
const maxProbes = 6000;
const cutsPerHole = 8;
/** A hole up to this long is tried at every byte. A longer one may hide text. */
const maxBadRun = 32;

export function logCall(verb: 'read' | 'tail', { channel, slots }: LogFile, offset: number, length: number): Call {
  return [`${verb}Process${channel === 'stdout' ? 'Stdout' : 'Stderr'}Log`, slots[0].address, offset, length];
}

/** What to ask for on each try: the whole hole, single bytes across it, then wider characters there. */
function probesFor([from, to]: Span, tries: number): Span[] {
  if (tries === 0) return [[from, to]];
  const step = to - from <= maxBadRun ? 1 : Math.ceil((to - from) / cutsPerHole);
  const starts = new Set<number>();
  for (let cut = from + (step >> 1); cut < to; cut += step) {
    for (const shift of tries === 1 ? [0] : [0, 1, 2]) starts.add(cut + shift);
  }
  const lengths = tries === 1 ? [1] : [2, 3, 4];
  return [...starts].flatMap((at) => lengths.map((length): Span => [at, at + length])).filter(([, end]) => end <= to);
}

/**
 * A range of a log. Supervisord refuses any read that is not wholly UTF-8, without saying where. So a hole is
 * cut at characters that can be read, and its parts are tried again, until only the bad bytes are left.
 */
export class Range {
  readonly bytes: Buffer;
  /** The file has shrunk or gone since its size was read. */
  broken = false;
  /** Long holes were given up on. They read as line feeds, since blank lines are not shown. */
  garbled = false;
  #holes: { readonly span: Span; readonly tries: number }[];

  constructor(
    readonly file: LogFile,
    readonly from: number,
    to: number,
  ) {
    this.bytes = Buffer.alloc(to - from, badByte);
    this.#holes = to > from ? [{ span: [0, to - from], tries: 0 }] : [];
  }

  probes(): Span[] {
    return this.broken ? [] : this.#holes.flatMap(({ span, tries }) => probesFor(span, tries));
  }

  take([from, to]: Span, result: unknown): void {
    if (typeof result === 'string' && Buffer.byteLength(result) === to - from) this.bytes.write(result, from);
    else if (!(result instanceof Fault && /utf-?8/.test(result.message))) this.broken = true;
  }

  /** Finds the holes that a round has left. */
  review(isLast: boolean): void {
    const holes = this.#holes.flatMap(({ span, tries }) =>
      this.#holesIn(span).map((hole) => ({
        span: hole,
        tries: hole[1] - hole[0] === span[1] - span[0] ? tries + 1 : 0,
      })),
    );
    this.#holes = holes.filter(({ tries }) => tries < 3 && !isLast);
    for (const { span, tries } of holes) {
      if ((tries < 3 && !isLast) || span[1] - span[0] <= (tries < 3 ? 1 : maxBadRun)) continue;
      this.bytes.fill('\n', ...span);
      this.garbled = true;
    }
  }

  #holesIn([from, to]: Span): Span[] {
    const part = this.bytes.subarray(0, to);
    const holes: Span[] = [];
    for (let start = part.indexOf(badByte, from); start >= 0; ) {
      let end = start;
      while (part[end] === badByte) end++;
      holes.push([start, end]);
      start = part.indexOf(badByte, end);
    }
    return holes;
  }
}

export async function readRanges(client: Client, ranges: readonly Range[]): Promise<void> {
  let budget = maxProbes + ranges.length;
  for (let round = 1; ; round++) {
    const probes = ranges.flatMap((range) => range.probes().map((span) => ({ range, span }))).slice(0, budget);
    budget -= probes.length;
    const results = await client.batch(
      probes.map(({ range, span: [from, to] }) => logCall('read', range.file, range.from + from, to - from)),
    );
    for (const [at, { range, span }] of probes.entries()) range.take(span, results[at]);
    const isLast = probes.length === 0 || budget === 0 || round === maxRounds;
    for (const range of ranges) range.review(isLast);
    if (isLast) return;
  }
}
