import { unique } from '../../../../collections.ts';
import { type LogEntry, levels } from '../../../../model/log-entry.ts';
import type { LogRequest } from '../../../../model/source.ts';
import { parseLine } from '../../../../process/output/parse.ts';
import { marks } from '../../../../process/output/patterns.ts';
import { formatList } from '../../../../text/format.ts';
import type { Daemon } from '../daemon.ts';
import { type Slot, slotLabel } from '../slots.ts';
import { isKept, type LogFile, logFiles, ownerOf } from './files.ts';
import { type Batch, Follower } from './follower.ts';
import type { Matchers } from './matchers.ts';
import { timesOf } from './stamps.ts';

const leastBytesPerFile = 2 ** 17;
const leastBytes = 2 ** 22;
const bytesPerLine = 2048;
/** A file that keeps losing lines says so only this often. */
const gapNoticeMs = 10_000;

function describeFile({ slots, channel }: LogFile): string {
  return `the ${channel} log of ${slots.length > 1 ? slots[0].group : slotLabel(slots[0])}`;
}

/** The workers' stdout and stderr as log entries. It keeps its place across connections, so nothing comes twice. */
export class LogTail {
  #following: { readonly follower: Follower; request: LogRequest; daemon: Daemon } | null = null;
  #lastGapAt = new Map<string, number>();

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
    const wantedBytes = request.history * bytesPerLine;
    const follower = new Follower({
      perFile: Math.max(leastBytesPerFile, wantedBytes),
      total: Math.max(leastBytes, wantedBytes),
    });
    const batches = new Map((await follower.read(daemon, files)).map((batch) => [batch.file, batch]));
    if (request.live) this.#following = { follower, request, daemon };
    let untimed = false;
    const history = files.flatMap((file) => {
      const batch = batches.get(file);
      if (batch?.gap) request.notice(`${describeFile(file)}: ${batch.gap}`);
      const lines = (batch?.lines ?? []).concat(request.live ? [] : follower.unfinished(file));
      const stored = this.#stored(daemon, file, lines.slice(-request.history), batch?.writtenAt ?? null);
      untimed ||= !stored.timed && lines.length > 0;
      return stored.entries;
    });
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
    return history.sort((a, b) => a.time - b.time).slice(-request.history);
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
      if (following) for (const batch of batches) this.#send(daemon, following.request, batch);
    };
  }

  #send(daemon: Daemon, { live, notice }: LogRequest, { file, lines, gap }: Batch): void {
    const time = Date.now();
    if (gap && time - (this.#lastGapAt.get(file.path) ?? 0) > gapNoticeMs) {
      this.#lastGapAt = new Map([...this.#lastGapAt].filter(([, at]) => time - at < gapNoticeMs)).set(file.path, time);
      notice(`${describeFile(file)}: ${gap}`);
    }
    const [before] = file.slots;
    const after = daemon.slotAt(before.address) ?? before;
    const isOneRun = after.start === before.start && (after.pid ?? before.pid) === before.pid;
    const pid = isOneRun ? before.pid : before.pid === null ? after.pid : null;
    for (const entry of this.#entries(daemon, file, lines, () => ({ time, pid }))) live?.(entry);
  }

  #stored(
    daemon: Daemon,
    file: LogFile,
    lines: readonly string[],
    writtenAt: number | null,
  ): { entries: LogEntry[]; timed: boolean } {
    const [slot] = file.slots;
    const stoppedAt = file.slots.every(({ pid, stop }) => pid === null && stop > 0)
      ? daemon.toOurClock((slot.stop + 1) * 1000)
      : null;
    const latest = writtenAt ?? Math.min(Date.now(), stoppedAt ?? Number.POSITIVE_INFINITY);
    const times = timesOf(lines, latest);
    const startedAt = daemon.toOurClock(slot.start * 1000);
    // The file may hold the lines of earlier processes too.
    const entries = this.#entries(daemon, file, lines, (at) => {
      const time = times?.[at] ?? latest;
      return { time, pid: times && time >= startedAt + (slot.stop === 0 ? 0 : 1000) ? slot.pid : null };
    });
    return { entries, timed: times !== null };
  }

  #entries(
    daemon: Daemon,
    file: LogFile,
    lines: readonly string[],
    origin: (at: number) => Pick<LogEntry, 'time' | 'pid'>,
  ): LogEntry[] {
    const writer: Slot | undefined = file.slots.length === 1 ? file.slots[0] : undefined;
    const service = ownerOf(file) ?? formatList(unique(file.slots.map((slot) => slot.group)), 3);
    const found = this.matchers.for(daemon.programOf(file.slots[0])?.command)?.match(lines);
    const host = this.hostOf(daemon);
    const usual = file.channel === 'stdout' ? levels.info : levels.warning;
    return lines.map((line, at) => {
      const { level, message } = parseLine(line);
      const { time, pid } = origin(at);
      return {
        time,
        level: level ?? ((found?.[at] ?? 0) & marks.fail ? levels.error : usual),
        service,
        host,
        pool: writer?.name ?? null,
        pid: writer ? pid : null,
        message,
      };
    });
  }
}
