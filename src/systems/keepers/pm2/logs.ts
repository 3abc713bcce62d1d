import { getOrAdd, unique } from '../../../collections.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { EntryAssembler, type OutputEntry } from '../../../process/output/entries.ts';
import { type Batch, FileFollower, GapNotices } from '../../../process/output/follower.ts';
import { pastLimitsFor } from '../../../process/output/log-files.ts';
import { LogClock } from '../../../process/output/stamps.ts';
import { mergeStoredFiles } from '../../../process/output/stored-files.ts';
import { formatList } from '../../../text/format.ts';
import type { Matchers } from '../../kit/output-matchers.ts';
import { writerOf } from '../../kit/slots/observe.ts';
import { LiveEntries, type LogWriter, type TimedLine } from '../../kit/stream-logs.ts';
import type { Daemon } from './daemon.ts';
import { asPrinted, type Channel, type LogFile, logFilesOf, pathOf, usualLevels } from './output.ts';
import type { Pm2Slot } from './slots.ts';

/** Lines as pm2 has told of them. `slot` is as last listed, and `time` is on the daemon's clock. */
export type Told = { readonly slot: Pm2Slot; readonly channel: Channel; readonly time: number };

type Following = {
  readonly follower: FileFollower<LogFile>;
  readonly entries: LiveEntries;
  request: LogRequest;
  daemon: Daemon;
};

function describeFile({ slots, channel }: LogFile): string {
  return `the ${channel === 'out' ? 'output' : 'error'} log of ${slots.length > 1 ? slots[0].service : slots[0].label}`;
}

function writerOfFile({ host }: Daemon, { path, slots }: LogFile): LogWriter {
  const service = formatList(unique(slots.map((slot) => slot.service)), 3);
  return {
    ...writerOf(slots[0]),
    id: path,
    service,
    host,
    pool: slots.length > 1 ? null : slots[0].address,
    pid: null,
  };
}

/**
 * The workers' output as log entries. It comes from pm2's log files, where it keeps its place across connections, so
 * that nothing is missed or comes twice. pm2's events say who printed each line and when, and stand in for a file that
 * is not kept or cannot be read.
 */
export class Pm2Logs {
  #following: Following | null = null;
  readonly #gaps = new GapNotices();
  /** By path and line: what was told since the last poll, and in the one before. */
  #told: [Map<string, Told[]>, Map<string, Told[]>] = [new Map(), new Map()];
  #unkept: { readonly told: Told; readonly lines: readonly string[] }[] = [];

  constructor(private readonly matchers: Matchers) {}

  async open(daemon: Daemon, request: LogRequest): Promise<readonly LogEntry[]> {
    if (this.#following && this.#following.daemon !== daemon && request.live) {
      // What was written while the link was down comes with the next poll.
      Object.assign(this.#following, { request, daemon });
      return [];
    }
    const files = this.#filesOf(daemon);
    const unkept = daemon.slots.filter((slot) => !daemon.isSeen || pathOf(slot, 'out') === null);
    if (unkept.length > 0) {
      const cause = daemon.isSeen ? 'pm2 writes it to no file' : "pm2's files cannot be read from here";
      request.notice(
        `the earlier output of ${formatList(unique(unkept.map(({ service }) => service)))} is not shown: ${cause}`,
      );
    }
    const follower = new FileFollower<LogFile>(pastLimitsFor(request.history), daemon.machine);
    const batches = await follower.read(files);
    if (request.live) {
      const entries = new LiveEntries(this.matchers, (entry) => this.#following?.request.live?.(entry));
      this.#following = { follower, entries, request, daemon };
    } else follower.close();
    const clocks: LogClock[] = [];
    const history = mergeStoredFiles(
      batches.map(({ file, lines, gap, writtenAt, cut }) => {
        if (gap) request.notice(`${describeFile(file)}: ${gap}`);
        const clock = new LogClock(writtenAt ?? Date.now());
        const all = request.live ? lines : lines.concat(follower.unfinished(file));
        if (all.length > 0) clocks.push(clock);
        return { entries: this.#stored(daemon, file, all, clock), isCut: Boolean(cut) };
      }),
    );
    const cut = batches.filter((batch) => batch.cut && history.length < request.history);
    if (cut.length > 0)
      request.notice(
        `only the end of ${formatList(
          cut.map(({ file }) => describeFile(file)),
          3,
        )} was read`,
      );
    if (request.history > 1 && clocks.some(({ hasStamp }) => !hasStamp))
      request.notice(
        'pm2 keeps no times without `time: true`: an earlier line that prints none has the latest time it can be from',
      );
    return history.slice(-request.history);
  }

  isFollowing(daemon: Daemon): boolean {
    return this.#following?.daemon === daemon;
  }

  tell(daemon: Daemon, told: Told, lines: readonly string[]): void {
    const path = daemon.isSeen ? pathOf(told.slot, told.channel) : null;
    if (path === null) this.#unkept.push({ told, lines });
    else for (const line of lines) getOrAdd(this.#told[0], `${path}\n${line}`, () => []).push(told);
  }

  /** Reads the new lines, and gives the way to send them on. Call that after the next look at the slots. */
  async read(daemon: Daemon): Promise<() => void> {
    const following = this.#following;
    if (following?.daemon !== daemon) return () => {};
    const batches = await following.follower.read(this.#filesOf(daemon));
    return () => {
      for (const batch of batches) this.#send(following, batch);
      for (const { told, lines } of this.#unkept.splice(0))
        following.entries.add(asPrinted(told.slot, lines).map(({ text }) => toldLine(daemon, told, text)));
      this.#told = [new Map(), this.#told[0]];
    };
  }

  #filesOf(daemon: Daemon): LogFile[] {
    return daemon.isSeen ? logFilesOf(daemon.slots) : [];
  }

  #send({ daemon, entries, request }: Following, { file, lines, gap }: Batch<LogFile>): void {
    if (gap && this.#gaps.isDue(file.path)) request.notice(`${describeFile(file)}: ${gap}`);
    const untold = { writer: writerOfFile(daemon, file), time: Date.now(), level: usualLevels[file.channel] };
    const timed = lines.flatMap((line) => {
      const key = `${file.path}\n${line}`;
      const told = this.#told[1].get(key)?.shift() ?? this.#told[0].get(key)?.shift();
      const printed = asPrinted(told?.slot ?? file.slots[0], [line]);
      return printed.map(({ text }) => (told ? toldLine(daemon, told, text) : { ...untold, text }));
    });
    entries.add(timed);
  }

  #stored(daemon: Daemon, file: LogFile, lines: readonly string[], clock: LogClock): LogEntry[] {
    const [slot] = file.slots;
    const printed = asPrinted(slot, lines);
    const marks = this.matchers.for(slot.command)?.match(printed.map(({ text }) => text));
    const entries: OutputEntry[] = [];
    const assembler = new EntryAssembler((entry) => entries.push(entry));
    for (const [at, { text, stamp }] of printed.entries())
      assembler.add(text, marks?.[at] ?? 0, 0, { text: '', writer: '', stamp, pid: null, host: null });
    assembler.flush();
    const { service, host, pool } = writerOfFile(daemon, file);
    return clock.timesOf(entries).map((time, at) => {
      const { level, message, stamp, job } = entries[at] as OutputEntry;
      // The file may hold the lines of earlier processes too.
      const pid =
        clock.hasStamp && pool !== null && time >= (slot.startedAt ?? Number.POSITIVE_INFINITY) ? slot.pid : null;
      return {
        time,
        level: level ?? usualLevels[file.channel],
        service,
        host,
        pool,
        pid,
        message,
        job: stamp ? job : undefined,
      };
    });
  }
}

function toldLine(daemon: Daemon, { slot: earlier, channel, time }: Told, text: string): TimedLine {
  const slot = daemon.slotAt(earlier.address) ?? earlier;
  // It was printed by the process that the slot has now, by the one that it had, or by one that came and went between.
  const isEarlier = slot.restarts - earlier.restarts <= 1 && time >= earlier.start;
  const pid = time >= slot.start && slot.pid !== null ? slot.pid : isEarlier ? earlier.pid : null;
  const writer = { ...writerOf(slot), host: daemon.host, pool: slot.address, pid };
  return { writer, text, time: daemon.machine.clock.toLocal(time), level: usualLevels[channel] };
}
