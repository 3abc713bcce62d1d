import { describeError } from '../errors.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { Connection, LogSink } from '../model/source.ts';
import { formatClock, formatList, plural } from '../text/format.ts';
import { LogDeduplicator } from './deduplicator.ts';

export type FeedSink = LogSink & {
  /** Takes what was logged before the start, in place of `entry`. A source that is late gets a call of its own. */
  history?(entries: readonly LogEntry[]): void;
  /** Takes, in place of `notice`, the news that the logs of these sources could not be read. */
  failure?(text: string, sources: readonly string[]): void;
};

export type FeedOptions = {
  readonly sources: readonly string[];
  /** How many stored entries to ask each source for. */
  readonly history: number;
  readonly follow: boolean;
  readonly sink: FeedSink;
};

/** How long live entries wait for a history. */
const holdMs = 1000;
/** How long a history is waited for when nothing else is wanted. */
const historyDeadlineMs = 10_000;
/** How far back to look, at least, for what was logged while a link was down. */
const refillEntries = 10_000;

type Link = {
  /** Live entries that wait for the history. Null once they flow. */
  held: LogEntry[] | null;
  timer?: NodeJS.Timeout;
};

type Stream = {
  readonly name: string;
  link: Link | null;
  lostAt: number | null;
  /** Its first history, until all sources have theirs. Null while that is awaited. */
  opening: readonly LogEntry[] | null;
  hasLogs: boolean;
  /** How many entries its first history held. Null until that has come. */
  firstHistory: number | null;
};

/** Makes one stream of the logs of all sources: their histories, merged by time, and then what is live. */
export class LogFeed {
  /** The history has been delivered. */
  readonly ready: Promise<void>;
  readonly #options: FeedOptions;
  readonly #streams: readonly Stream[];
  readonly #deduplicator: LogDeduplicator;
  #opened = false;
  #openTimer: NodeJS.Timeout | undefined;
  #resolveReady = (): void => {};

  constructor(options: FeedOptions) {
    this.#options = options;
    this.#streams = options.sources.map((name) => {
      return { name, link: null, lostAt: null, opening: null, hasLogs: true, firstHistory: null };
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
    const link: Link = { held: [] };
    stream.link = link;
    if (this.#opened) link.timer = setTimeout(() => this.#release(stream), holdMs);
    else if (this.#options.follow) this.#openTimer ??= setTimeout(() => this.#open(), holdMs);
    else link.timer = setTimeout(() => this.#fail(stream, 'no answer within 10 s'), historyDeadlineMs);
    if (stream.lostAt !== null) {
      const gap = `from ${formatClock(stream.lostAt)} to ${formatClock(Date.now())}`;
      this.#options.sink.notice(`${source} was out of reach ${gap}; entries logged then may be missing`);
      stream.lostAt = null;
    }
    void this.#read(stream, link, connection);
  }

  /** The connect failed, or the link was lost. */
  detach(source: string): void {
    const stream = this.#streams.find(({ name }) => name === source);
    if (!stream) return;
    if (stream.link) {
      // What it has delivered must not be lost with the link.
      if (this.#options.follow) this.#open();
      this.#release(stream);
      stream.link = null;
      stream.lostAt = Date.now();
    }
    this.#setOpening(stream, []);
  }

  close(): void {
    clearTimeout(this.#openTimer);
    for (const stream of this.#streams) clearTimeout(stream.link?.timer);
    for (const stream of this.#streams) stream.link = null;
    this.#opened = true;
    this.#resolveReady();
  }

  async #read(stream: Stream, link: Link, connection: Connection): Promise<void> {
    const { history, follow, sink } = this.#options;
    const refill = stream.firstHistory !== null;
    const live = (entry: LogEntry): void => {
      if (stream.link !== link) return;
      if (link.held) link.held.push(entry);
      else if (this.#deduplicator.admit(stream.name, entry)) sink.entry(entry);
    };
    let stored: readonly LogEntry[] | undefined;
    try {
      stored = await this.#deduplicator.whileReading(() =>
        connection.readLogs?.({
          // One entry is asked for even when none is wanted, to mark where a refill should begin.
          history: Math.max(history, refill ? refillEntries : 1),
          live: follow ? live : null,
          notice: (text) => stream.link === link && sink.notice(text),
        }),
      );
    } catch (error) {
      if (stream.link === link) this.#fail(stream, describeError(error));
    }
    if (!stored || stream.link !== link) return;
    clearTimeout(link.timer);
    const fresh = this.#deduplicator.admitHistory(stream.name, stored, Boolean(stream.firstHistory));
    stream.firstHistory ??= stored.length;
    const wanted = refill ? fresh : fresh.slice(Math.max(0, fresh.length - history));
    if (!this.#opened) {
      this.#setOpening(stream, wanted);
      return;
    }
    if (wanted.length > 0) {
      sink.notice(`${plural(wanted.length, 'earlier entry', 'earlier entries')} read from ${stream.name}`);
      if (refill) for (const entry of wanted) sink.entry(entry);
      else this.#deliverHistory(wanted);
    }
    this.#release(stream);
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
        `no logs are kept at ${formatList(names)}; add the Supervisord or the pool that runs the workers`,
        names,
      );
    }
    const history = streams.flatMap((stream) => stream.opening ?? []);
    // One source's own order is truer than its workers' clocks.
    if (streams.filter((stream) => stream.opening?.length).length > 1) history.sort((a, b) => a.time - b.time);
    this.#deliverHistory(history);
    for (const stream of streams) {
      stream.opening = [];
      this.#release(stream);
    }
    this.#resolveReady();
  }

  #deliverHistory(entries: readonly LogEntry[]): void {
    const { sink } = this.#options;
    if (sink.history) sink.history(entries);
    else for (const entry of entries) sink.entry(entry);
  }

  #release({ link, name }: Stream): void {
    if (!link?.held) return;
    const { held } = link;
    link.held = null;
    clearTimeout(link.timer);
    for (const entry of held) if (this.#deduplicator.admit(name, entry)) this.#options.sink.entry(entry);
  }
}
