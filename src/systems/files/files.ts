import { getOrAdd, unique } from '../../collections.ts';
import { SourceError } from '../../errors.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import type { Machine } from '../../model/machine.ts';
import type { Observation } from '../../model/observation.ts';
import type { Connection, LogRequest } from '../../model/source.ts';
import { isRotatedName } from '../../process/output/disk-file.ts';
import { type Batch, FileFollower, GapNotices } from '../../process/output/follower.ts';
import { LogClock } from '../../process/output/stamps.ts';
import { cleanName } from '../../text/clean.ts';
import { formatList } from '../../text/format.ts';
import { BackwardReader } from './backward-reader.ts';
import { type Disk, diskOf, type StoredPart } from './disks.ts';
import { FileEntries, type FileSettings } from './entries.ts';
import { readHistory } from './history.ts';
import { findMatches, type Match, mayMatchLater } from './matches.ts';
import { FileServices } from './services.ts';

type FollowedFile = { readonly path: string; readonly settings: FileSettings; activeAt: number; writtenAt: number };

/** Looked through at the start, for a sign that the user's patterns fit. */
const pastBytes = 32_768;
/** A deleted file is let go, and its space with it, once nothing has been written to it for this long. */
const deletedMs = 600_000;

/** Follows the files that a path or a glob names. */
export class FollowedFiles {
  #notices: readonly string[] = [];
  readonly #follower: FileFollower<FollowedFile>;
  readonly #disk: Disk;
  readonly #files = new Map<string, FollowedFile>();
  /** Matches that are an earlier part of a followed file, by path. Only the history reads them. */
  #rotated = new Map<string, Match>();
  readonly #liveEntries = new Map<FollowedFile, FileEntries>();
  readonly #services: FileServices;
  readonly #gaps = new GapNotices();
  #lastPoll: Promise<unknown> = Promise.resolve();
  #hasGivenHistory = false;
  #request: LogRequest | null = null;
  #scannedAt = Number.NEGATIVE_INFINITY;

  /** Throws a SourceError when there is nothing to read, and nothing to wait for. */
  static async open(
    pattern: string,
    settingsOf: (path: string) => FileSettings,
    machine: Machine,
    once: boolean,
  ): Promise<FollowedFiles> {
    const files = new FollowedFiles(pattern, settingsOf, machine);
    await files.#scan();
    if (files.#files.size === 0 && (once || !(await mayMatchLater(pattern, files.#disk))))
      throw new SourceError(formatList(files.#notices, 3));
    return files;
  }

  private constructor(
    private readonly pattern: string,
    private readonly settingsOf: (path: string) => FileSettings,
    private readonly machine: Machine,
  ) {
    this.#follower = new FileFollower({ perFile: pastBytes, total: 2 ** 23 }, machine);
    this.#disk = diskOf(machine);
    this.#services = new FileServices(settingsOf(pattern).matcher);
  }

  /** On another machine, each connection goes on where the last one stopped. */
  connect(): Connection {
    const [files, closed] = [this, new AbortController()];
    return {
      logsNeverRepeat: true,
      get notices() {
        return files.#notices;
      },
      get bytesReceived() {
        return files.machine.shell?.bytesReceived();
      },
      get pollMs() {
        return files.#request ? files.#disk.followMs : 1000;
      },
      poll: () => {
        // A poll that the core has given up on may still be reading.
        const polled = this.#lastPoll.then(() => this.#poll());
        this.#lastPoll = polled.catch(() => {});
        return polled;
      },
      readLogs: async (request) => {
        if (request.live) this.#request = request;
        if (this.#hasGivenHistory) return [];
        const history = await this.#readHistory(request, closed.signal);
        this.#hasGivenHistory = !closed.signal.aborted;
        return history;
      },
      close: () => {
        closed.abort();
        this.#follower.close();
      },
    };
  }

  async #poll(): Promise<readonly Observation[]> {
    if (performance.now() - this.#scannedAt >= this.#disk.rescanMs) await this.#scan();
    const files = [...this.#files.values()];
    for (const batch of await this.#follower.read(files)) this.#take(batch);
    return this.#services.observe(unique(files.map(({ settings }) => settings.service)).sort());
  }

  async #readHistory(request: LogRequest, closed: AbortSignal): Promise<readonly LogEntry[]> {
    for (const notice of this.#notices) request.notice(notice);
    const parts = new Map<string, StoredPart>();
    try {
      for (const [path, { position }] of this.#follower.diskFiles)
        if (position) parts.set(path, this.#disk.open(path, position));
      for (const { path, stat } of this.#rotated.values())
        parts.set(path, this.#disk.open(path, { stat, offset: stat.size }));
      const oldestFirst = [...parts].sort(([, a], [, b]) => a.writtenAt - b.writtenAt);
      const readers = oldestFirst.map(
        ([path, part]) =>
          new BackwardReader(part, this.settingsOf(path), request.live !== null && this.#files.has(path)),
      );
      const history = await readHistory(readers, request, closed);
      for (const [at, { clock }] of readers.entries()) {
        if (clock.zoneNotice) request.notice(`${cleanName(oldestFirst[at]?.[0] ?? '')}: ${clock.zoneNotice}`);
      }
      const untimed = oldestFirst.filter(([, part], at) => part.end > 0 && !readers[at]?.clock.hasStamp);
      if (request.search?.since !== undefined && untimed.length > 0) {
        const names = formatList(
          untimed.map(([path]) => cleanName(path)),
          3,
        );
        request.notice(`no times are printed in ${names}, so each line has the time of the file's last write`);
      }
      return history;
    } finally {
      for (const part of parts.values()) part.close?.();
    }
  }

  async #scan(): Promise<void> {
    const { files, problems } = await findMatches(this.pattern, this.#disk);
    const now = performance.now();
    this.#scannedAt = now;
    for (const problem of problems) if (!this.#notices.includes(problem)) this.#request?.notice(problem);
    this.#notices = problems;
    const names = [...files.map(({ path }) => path), ...this.#files.keys()];
    const rotated = new Map<string, Match>();
    for (const match of files) {
      const { path, stat } = match;
      if (this.#files.has(path)) continue;
      const wasRenamed = this.#rotated.get(path)?.stat.ino === stat.ino;
      const isKnown = wasRenamed || [...this.#follower.diskFiles.values()].some((file) => file.has(stat));
      // A link such as current.log leads to a file that matches by itself.
      if (files.find((other) => other.stat.ino === stat.ino && other.stat.dev === stat.dev) !== match) continue;
      if (isKnown || names.some((name) => isRotatedName(path, name))) rotated.set(path, match);
      else this.#files.set(path, { path, settings: this.settingsOf(path), activeAt: now, writtenAt: stat.mtimeMs });
    }
    this.#rotated = rotated;
    for (const file of this.#files.values()) {
      const isDeleted = !this.#follower.diskFiles.get(file.path)?.position?.stat.nlink;
      if (!isDeleted || now - file.activeAt < deletedMs) continue;
      this.#follower.forget(file.path);
      this.#files.delete(file.path);
      this.#liveEntries.delete(file);
    }
  }

  #take({ file, lines, gap, writtenAt, isPast }: Batch<FollowedFile>): void {
    const marks = this.#services.add(file.settings, lines, gap !== null);
    file.activeAt = performance.now();
    if (writtenAt !== null) file.writtenAt = writtenAt + file.settings.aheadMs();
    if (!this.#request || isPast) return;
    const entries = getOrAdd(this.#liveEntries, file, () => new FileEntries(file.settings, () => this.#send(file)));
    if (gap) {
      entries.flush();
      this.#send(file);
      if (this.#gaps.isDue(file.path)) this.#request.notice(`${cleanName(file.path)}: ${gap}`);
    }
    entries.add(lines, marks);
    this.#send(file);
  }

  #send(file: FollowedFile): void {
    const writtenAt = Math.round(file.writtenAt);
    for (const entry of this.#liveEntries.get(file)?.take(new LogClock(writtenAt), writtenAt) ?? [])
      this.#request?.live?.(entry);
  }
}
