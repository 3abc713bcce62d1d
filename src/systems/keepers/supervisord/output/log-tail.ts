import { getOrAdd, unique } from '../../../../collections.ts';
import { type LogEntry, levels } from '../../../../model/log-entry.ts';
import type { LogRequest } from '../../../../model/source.ts';
import { assembleEntries, LiveAssembler, type OutputEntry } from '../../../../process/output/entries.ts';
import { GapNotices } from '../../../../process/output/follower.ts';
import { pastLimitsFor } from '../../../../process/output/log-files.ts';
import { LogClock } from '../../../../process/output/stamps.ts';
import { mergeStoredFiles } from '../../../../process/output/stored-files.ts';
import { formatList } from '../../../../text/format.ts';
import type { Matchers } from '../../../kit/output-matchers.ts';
import type { Daemon } from '../daemon.ts';
import { slotLabel } from '../slots.ts';
import { isKept, type LogFile, logFiles, ownerOf } from './files.ts';
import { type Batch, Follower } from './follower.ts';

/** Longer than two polls. */
const traceWaitMs = 1200;

function describeFile({ slots, channel }: LogFile): string {
  return `the ${channel} log of ${slots.length > 1 ? slots[0].group : slotLabel(slots[0])}`;
}

/** Supervisord does not tell when a file was written: this is the latest that it can have been. */
function lastWriteOf(daemon: Daemon, { slots }: LogFile): number {
  const hasStopped = slots.every(({ pid, stop }) => pid === null && stop > 0);
  return Math.min(Date.now(), hasStopped ? daemon.toOurClock((slots[0].stop + 1) * 1000) : Number.POSITIVE_INFINITY);
}

/** The workers' stdout and stderr as log entries. It keeps its place across connections, so nothing comes twice. */
export class LogTail {
  #following: { readonly follower: Follower; request: LogRequest; daemon: Daemon } | null = null;
  readonly #gaps = new GapNotices();
  /** By path: the file's last writer, and the entry that it has in hand. */
  readonly #writers = new Map<string, { readonly pid: number | null; readonly assembler: LiveAssembler }>();

  constructor(
    private readonly matchers: Matchers,
    private readonly hostOf: (daemon: Daemon) => string,
  ) {}

  async open(daemon: Daemon, request: LogRequest): Promise<readonly LogEntry[]> {
    if (this.#following && this.#following.daemon !== daemon && request.live) {
      // What was written while the link was down comes with the next poll.
      Object.assign(this.#following, { request, daemon });
      return [];
    }
    const files = logFiles(daemon.slots);
    const unkept = unique(daemon.slots.filter((slot) => !isKept(slot.logFiles.stdout)).map((slot) => slot.group));
    if (unkept.length > 0) {
      request.notice(`the output of ${formatList(unkept)} cannot be read: its stdout_logfile is not a file`);
    }
    const follower = new Follower(pastLimitsFor(request.history));
    const batches = new Map((await follower.read(daemon, files)).map((batch) => [batch.file, batch]));
    if (request.live) this.#following = { follower, request, daemon };
    else follower.close();
    let untimed = false;
    const history = mergeStoredFiles(
      files.map((file) => {
        const batch = batches.get(file);
        if (batch?.gap) request.notice(`${describeFile(file)}: ${batch.gap}`);
        const lines = (batch?.lines ?? []).concat(request.live ? [] : follower.unfinished(file));
        const clock = new LogClock(batch?.writtenAt ?? lastWriteOf(daemon, file));
        const entries = this.#stored(daemon, file, lines, clock);
        untimed ||= !clock.hasStamp && lines.length > 0;
        if (clock.zoneNotice && request.history > 1) request.notice(`${describeFile(file)}: ${clock.zoneNotice}`);
        return { entries, isCut: Boolean(batch?.cut) };
      }),
    );
    const cut = [...batches.values()].filter((batch) => batch.cut && batch.lines.length < request.history);
    if (cut.length > 0 && history.length < request.history) {
      request.notice(
        `only the end of ${formatList(
          cut.map(({ file }) => describeFile(file)),
          3,
        )} was read`,
      );
    }
    if (untimed && request.history > 1) {
      request.notice('Supervisord keeps no times: an earlier line that prints none has the latest time it can be from');
    }
    return history.slice(-request.history);
  }

  isFollowing(daemon: Daemon): boolean {
    return this.#following?.daemon === daemon;
  }

  /**
   * Reads the new lines, and gives the way to send them on. Call that after the next look at the slots:
   * only a pid that was there before and after the reading has surely written them.
   */
  async read(daemon: Daemon): Promise<() => void> {
    const following = this.#following;
    const batches = following?.daemon === daemon ? await following.follower.read(daemon, logFiles(daemon.slots)) : [];
    return () => {
      if (following) for (const batch of batches) this.#send(daemon, batch);
    };
  }

  #send(daemon: Daemon, { file, lines, gap }: Batch): void {
    if (gap && this.#gaps.isDue(file.path)) this.#following?.request.notice(`${describeFile(file)}: ${gap}`);
    const [before] = file.slots;
    const after = daemon.slotAt(before.address) ?? before;
    const isOneRun = after.start === before.start && (after.pid ?? before.pid) === before.pid;
    const pid = file.isShared ? null : isOneRun ? before.pid : before.pid === null ? after.pid : null;
    if (gap || this.#writers.get(file.path)?.pid !== pid) {
      this.#writers.get(file.path)?.assembler.flush();
      this.#writers.delete(file.path);
    }
    const { assembler } = getOrAdd(this.#writers, file.path, () => {
      const toEntry = this.#entryMaker(daemon, file);
      const send = (entry: OutputEntry): void => this.#following?.request.live?.(toEntry(entry, entry.readAt, pid));
      return { pid, assembler: new LiveAssembler(send, traceWaitMs) };
    });
    assembler.addAll(lines, this.#marksOf(daemon, file, lines));
  }

  #stored(daemon: Daemon, file: LogFile, lines: readonly string[], clock: LogClock): LogEntry[] {
    const [slot] = file.slots;
    const entries = assembleEntries(lines, this.#marksOf(daemon, file, lines));
    const toEntry = this.#entryMaker(daemon, file);
    // The file may hold the lines of earlier processes too.
    const ownFrom = daemon.toOurClock(slot.start * 1000) + (slot.stop === 0 ? 0 : 1000);
    return clock.timesOf(entries).map((time, at) => {
      const isOwn = clock.hasStamp && time >= ownFrom && !file.isShared;
      const entry = entries[at] as OutputEntry;
      const stored = toEntry(entry, time, isOwn ? slot.pid : null);
      return entry.job && entry.stamp && !file.isShared ? { ...stored, job: entry.job } : stored;
    });
  }

  #marksOf(daemon: Daemon, { slots }: LogFile, lines: readonly string[]): Uint8Array | null | undefined {
    return this.matchers.for(daemon.commandOf(slots[0]))?.match(lines);
  }

  #entryMaker(daemon: Daemon, file: LogFile): (entry: OutputEntry, time: number, pid: number | null) => LogEntry {
    const service = ownerOf(file) ?? formatList(unique(file.slots.map((slot) => slot.group)), 3);
    const [host, pool] = [this.hostOf(daemon), file.isShared ? null : file.slots[0].name];
    const usual = file.channel === 'stdout' ? levels.info : levels.warning;
    return ({ level, message }, time, pid) => ({ time, level: level ?? usual, service, host, pool, pid, message });
  }
}
