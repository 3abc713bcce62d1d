import { type LogEntry, levels } from '../model/log-entry.ts';
import { JobCounter } from '../process/output/counter.ts';
import { LiveAssembler } from '../process/output/entries.ts';
import { LineSplitter } from '../process/output/lines.ts';
import { marks, type OutputMatcher } from '../process/output/patterns.ts';
import { JobRateMeter } from '../process/output/rates.ts';
import { beatMs, type JobFigures, selfReportPrefix } from '../protocols/pool/protocol.ts';
import { SelfReports } from './self-reports.ts';

export type StreamName = 'stdout' | 'stderr';

export type OutputSink = {
  /** Hides passwords. */
  redact(line: string): string;
  lines(stream: StreamName, lines: readonly string[]): void;
  entry(level: number, message: string, time: number, job: LogEntry['job']): void;
};

const defaultLevels = { stdout: levels.info, stderr: levels.warning } as const;
const traceWaitMs = 1000;
const stalledMs = 2 * beatMs;
/** An older complaint than this does not explain an exit. */
const lastWordsMs = 2000;
/** Stack frames, closing brackets and Node's parting line follow the cause, and do not tell it. */
const isTraceFiller = /^(?:\s+at |[\s\]})^]*$|Node\.js v\d|\(Use `node --trace-)/;

/** Reads all that one worker prints. */
export class WorkerOutput {
  readonly reports = new SelfReports();
  /** It has printed its ready line. */
  ready = false;
  /** How many pieces have come. */
  reads = 0;
  /** Where it prints its idle line, once it has. */
  idleStream: StreamName | null = null;
  readonly #splitters = { stdout: new LineSplitter(), stderr: new LineSplitter() };
  readonly #assemblers = { stdout: this.#assembler('stdout'), stderr: this.#assembler('stderr') };
  readonly #counter: JobCounter;
  readonly #rates = new JobRateMeter();
  #measuredAt = performance.now();
  #idle = false;
  /** Reads of each stream that brought other than an idle line, in this turn of the event loop and the last. */
  readonly #justActive = { stdout: 0, stderr: 0 };
  #lastError: { readonly text: string; readonly isError: boolean; readonly time: number } | null = null;

  constructor(
    private readonly matcher: OutputMatcher,
    private readonly sink: OutputSink,
    retriesSilently = false,
  ) {
    this.#counter = new JobCounter(matcher, retriesSilently);
  }

  /** The very last thing it printed was its idle line. */
  get idle(): boolean {
    return this.#idle && !this.#splitters.stdout.midLine && !this.#splitters.stderr.midLine;
  }

  /** What it complained of just now. */
  get lastWords(): string | null {
    return this.#lastError && Date.now() - this.#lastError.time < lastWordsMs ? this.#lastError.text : null;
  }

  /** Call it at a steady pace. */
  measure(): JobFigures {
    const at = performance.now();
    const totals = this.#counter.totals(at);
    // Lines that waited for a stalled pool tell how many jobs there were, but not how long each took.
    const busyMs = at - this.#measuredAt > stalledMs ? null : totals.busyMs;
    this.#measuredAt = at;
    return { busy: totals.busy, ...this.#rates.add({ ...totals, busyMs }, at), ...this.reports.figures() };
  }

  /** A `piece` of null ends the stream. Gives the marks of all its lines together. */
  take(stream: StreamName, piece: Buffer | null): number {
    this.reads++;
    const splitter = this.#splitters[stream];
    const lines = (piece ? splitter.push(piece) : splitter.end()).filter(
      (line) => !(line.startsWith(selfReportPrefix) && this.reports.add(line)),
    );
    const allMarks = lines.length > 0 ? this.#takeLines(stream, lines) : 0;
    if (!piece) this.#assemblers[stream].flush();
    return allMarks;
  }

  #assembler(stream: StreamName): LiveAssembler {
    return new LiveAssembler(
      ({ level, message, readAt, job }) => this.sink.entry(level ?? defaultLevels[stream], message, readAt, job),
      traceWaitMs,
    );
  }

  #takeLines(stream: StreamName, lines: readonly string[]): number {
    const found = this.#counter.add(lines);
    const allMarks = found?.reduce((all, bits) => all | bits, 0) ?? 0;
    if (allMarks & marks.ready) this.ready = true;
    if (allMarks & marks.idle) this.idleStream = stream;
    if (this.matcher.has('idle')) this.#trackIdle(stream, found?.at(-1) ?? 0);

    const shown = lines.map(this.sink.redact);
    const time = Date.now();
    const assembler = this.#assemblers[stream];
    for (const [at, line] of shown.entries()) {
      const { level, message } = assembler.add(line, found?.[at] ?? 0, time);
      const isError = level !== null && level <= levels.error;
      const mayExplain = stream === 'stderr' && !(this.#lastError?.isError && this.lastWords);
      if (isError || (mayExplain && !isTraceFiller.test(line))) {
        this.#lastError = { text: message, isError, time };
      }
    }
    assembler.flushAfterPause();
    this.sink.lines(stream, shown);
    return allMarks;
  }

  /** Lines that reach us together on two streams may have been printed in either order, so they prove nothing. */
  #trackIdle(stream: StreamName, lastMarks: number): void {
    const isIdleLine = (lastMarks & (marks.idle | marks.start)) === marks.idle;
    this.#idle = isIdleLine && this.#justActive[stream === 'stdout' ? 'stderr' : 'stdout'] === 0;
    if (isIdleLine) return;
    this.#justActive[stream]++;
    setImmediate(() => setImmediate(() => this.#justActive[stream]--));
  }
}
