import { describeError } from '../errors.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { Connection, LogSearchRequest, LogSink } from '../model/source.ts';
import { mergeByTime } from '../process/output/stamps.ts';
import { formatClock, formatCount, formatList, plural } from '../text/format.ts';
import { LogDeduplicator } from './deduplicator.ts';
import { RecentErrors } from './recent-errors.ts';

export type FeedSink = LogSink & {
  /** Takes what was logged before the start, in place of `entry`. A source that is late gets a call of its own. */
  history?(entries: readonly LogEntry[]): void;
  /** Takes, in place of `notice`, the news that the logs of these sources could not be read. */
  failure?(text: string, sources: readonly string[]): void;
  /** Every source's live stream has ended for good. */
  ended?(): void;
};

export type FeedOptions = {
  readonly sources: readonly string[];
  /** How many stored entries to ask each source for. */
  readonly history: number;
  readonly search?: LogSearchRequest;
  readonly follow: boolean;
  readonly sink: FeedSink;
  /** The name under which an entry that is marked as a `failure` is shown. */
  readonly ownerOf?: (source: string, entry: LogEntry) => string;
  /** Sees every entry before the sink does. */
  readonly observe?: (entry: LogEntry) => void;
};

/** How long live entries wait for a history. */
const holdMs = 1000;
/** How long a history may make no progress when nothing else is wanted. */
const historyDeadlineMs = 10_000;
/** More than the answers to pings bring in that time. */
const leastProgressBytes = 200_000;
/** How far back to look, at least, for what was logged while a link was down. */
const refillEntries = 10_000;

type Link = {
  /** Live entries that wait for the history. Null once they flow. */
  held: LogEntry[] | null;
  readonly mayRepeat: boolean;
  timer?: NodeJS.Timeout;
};

type Stream = {
  readonly name: string;
  link: Link | null;
  lostAt: number | null;
  /** Its first history, until all sources have theirs. Null while that is awaited. */
  opening: readonly LogEntry[] | null;
  hasLogs: boolean;
  hasEnded: boolean;
  /** How many entries its first history held. Null until that has come. */
  firstHistory: number | null;
};

/** Makes one stream of the logs of all sources: their histories, merged by time, and then what is live. */
export class LogFeed {
  /** The history has been delivered. */
  readonly ready: Promise<void>;
  readonly errors = new RecentErrors();
  readonly #options: FeedOptions;
  readonly #streams: readonly Stream[];
  readonly #deduplicator: LogDeduplicator;
  #opened = false;
  #closed = false;
  #openTimer: NodeJS.Timeout | undefined;
  #resolveReady = (): void => {};

  constructor(options: FeedOptions) {
    this.#options = options;
    this.#streams = options.sources.map((name) => {
      return { name, link: null, lostAt: null, opening: null, hasLogs: true, hasEnded: false, firstHistory: null };
    });
    this.#deduplicator = new LogDeduplicator(Math.max(options.history, refillEntries));
    this.ready = new Promise((resolve) => {
      this.#resolveReady = resolve;
    });
    this.#openIfAllAnswered();
  }

  /** On every connect and reconnect, after its first poll or ping. */
  attach(source: string, connection: Connection): void {
    const stream = this.#streams.find(({ name }) => name === source);
    if (!stream || (this.#opened && !this.#options.follow)) return;
    if (stream.link) this.detach(source);
    if (!connection.readLogs) {
      stream.hasLogs = false;
      this.#setOpening(stream, []);
      return;
    }
    const link: Link = { held: [], mayRepeat: !connection.logsNeverRepeat };
    stream.link = link;
    if (this.#opened) link.timer = setTimeout(() => this.#release(stream), holdMs);
    else if (this.#options.follow) this.#openTimer ??= setTimeout(() => this.#open(), holdMs);
    else link.timer = this.#failWhenSilent(stream, connection);
    if (stream.lostAt !== null) {
      const gap = `from ${formatClock(stream.lostAt)} to ${formatClock(Date.now())}`;
      this.#options.sink.notice(`${source} was out of reach ${gap}; entries logged then may be missing`);
      stream.lostAt = null;
    }
    void this.#read(stream, link, connection);
  }

  /** The connect failed, or the link was lost. A silent one is given up long after `seenAt`, its last answer. */
  detach(source: string, seenAt: number | null = null): void {
    const stream = this.#streams.find(({ name }) => name === source);
    if (!stream) return;
    if (stream.link) {
      // What it has delivered must not be lost with the link.
      if (this.#options.follow) this.#open();
      this.#release(stream);
      stream.link = null;
      stream.lostAt = seenAt ?? Date.now();
    }
    this.#setOpening(stream, []);
  }

  close(): void {
    clearTimeout(this.#openTimer);
    for (const stream of this.#streams) clearTimeout(stream.link?.timer);
    for (const stream of this.#streams) stream.link = null;
    this.#opened = true;
    this.#closed = true;
    this.#resolveReady();
  }

  async #read(stream: Stream, link: Link, connection: Connection): Promise<void> {
    const { history, search, follow, sink } = this.#options;
    const refill = stream.firstHistory !== null;
    const live = (entry: LogEntry): void => {
      // An entry that was waiting for its further lines may come just after its link was lost.
      if (this.#closed || (stream.link ?? link) !== link) return;
      if (link.held) link.held.push(entry);
      else this.#deliverLive(stream, link, entry);
    };
    let didSearch = false;
    const select = (entries: readonly LogEntry[]): LogEntry[] => {
      didSearch = true;
      return search?.select(entries) ?? [];
    };
    let stored: readonly LogEntry[] | undefined;
    try {
      stored = await this.#deduplicator.whileReading(() =>
        connection.readLogs?.({
          // One entry is asked for even when none is wanted, to mark where a refill should begin.
          history: Math.max(history, refill ? refillEntries : 1),
          live: follow ? live : null,
          notice: (text) => stream.link === link && sink.notice(text),
          search: search && { ...search, select },
          progress: () => (link.timer ?? this.#openTimer)?.refresh(),
          ended: () => {
            stream.hasEnded = true;
            void this.ready.then(() => this.#streams.every(({ hasEnded }) => hasEnded) && sink.ended?.());
          },
        }),
      );
    } catch (error) {
      if (stream.link === link) this.#fail(stream, describeError(error));
    }
    if (!stored || stream.link !== link) return;
    clearTimeout(link.timer);
    const isCut = stored.length >= history && (stored[0]?.time ?? 0) >= (search?.since ?? 0);
    if (search && !didSearch && !refill && isCut)
      sink.notice(`only the last ${formatCount(history)} entries of a source are searched`);
    const fresh = link.mayRepeat
      ? this.#deduplicator.admitHistory(stream.name, stored, Boolean(stream.firstHistory))
      : stored;
    stream.firstHistory ??= stored.length;
    const wanted = refill || search ? fresh : fresh.slice(Math.max(0, fresh.length - history));
    if (!this.#opened) {
      this.#setOpening(stream, wanted);
      return;
    }
    if (wanted.length > 0) {
      sink.notice(`${plural(wanted.length, 'earlier entry', 'earlier entries')} read from ${stream.name}`);
      const named = wanted.map((entry) => this.#named(stream.name, entry));
      if (refill) for (const entry of named) this.#deliver(entry);
      else this.#deliverHistory(named);
    }
    this.#release(stream);
  }

  #failWhenSilent(stream: Stream, connection: Connection): NodeJS.Timeout {
    let received = connection.bytesReceived ?? 0;
    const timer = setTimeout(() => {
      if ((connection.bytesReceived ?? 0) - received < leastProgressBytes) this.#fail(stream, 'no answer within 10 s');
      else timer.refresh();
      received = connection.bytesReceived ?? 0;
    }, historyDeadlineMs);
    return timer;
  }

  #fail(stream: Stream, reason: string): void {
    clearTimeout(stream.link?.timer);
    this.#reportFailure(`${stream.name}: cannot read logs: ${reason}`, [stream.name]);
    if (this.#opened) this.#release(stream);
    else this.#setOpening(stream, []);
  }

  #reportFailure(text: string, sources: readonly string[]): void {
    const { sink } = this.#options;
    if (sink.failure) sink.failure(text, sources);
    else sink.notice(text);
  }

  #setOpening(stream: Stream, history: readonly LogEntry[]): void {
    if (this.#opened) return;
    stream.opening = [...(stream.opening ?? []), ...history];
    this.#openIfAllAnswered();
  }

  #openIfAllAnswered(): void {
    if (this.#streams.every((stream) => stream.opening)) this.#open();
  }

  #open(): void {
    if (this.#opened) return;
    this.#opened = true;
    clearTimeout(this.#openTimer);
    const streams = this.#streams;
    if (streams.length > 0 && !streams.some((stream) => stream.hasLogs)) {
      const names = streams.map((stream) => stream.name);
      this.#reportFailure(
        `no logs are kept at ${formatList(names)}; add the workers' log files, or the Supervisord or the pool that runs them`,
        names,
      );
    }
    const histories = streams.map(({ name, opening }) => (opening ?? []).map((entry) => this.#named(name, entry)));
    this.#deliverHistory(mergeByTime(histories));
    for (const stream of streams) {
      stream.opening = [];
      this.#release(stream);
    }
    this.#resolveReady();
  }

  #deliverHistory(entries: readonly LogEntry[]): void {
    const { sink } = this.#options;
    for (const entry of entries) this.#note(entry);
    if (sink.history) sink.history(entries);
    else for (const entry of entries) sink.entry(entry);
  }

  #deliverLive({ name }: Stream, link: Link, entry: LogEntry): void {
    if (!link.mayRepeat || this.#deduplicator.admit(name, entry)) this.#deliver(this.#named(name, entry));
  }

  /** It comes last: a name needs every source's answer, and may change between two readings of one entry. */
  #named(source: string, entry: LogEntry): LogEntry {
    if (!entry.failure) return entry;
    const { failure: _, ...plain } = entry;
    return { ...plain, service: this.#options.ownerOf?.(source, entry) ?? entry.service };
  }

  #deliver(entry: LogEntry): void {
    this.#note(entry);
    this.#options.sink.entry(entry);
  }

  #note(entry: LogEntry): void {
    this.errors.add(entry);
    this.#options.observe?.(entry);
  }

  #release(stream: Stream): void {
    const { link } = stream;
    if (!link?.held) return;
    const { held } = link;
    link.held = null;
    clearTimeout(link.timer);
    for (const entry of held) this.#deliverLive(stream, link, entry);
  }
}
