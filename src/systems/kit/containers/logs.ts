import { inBatches } from '../../../collections.ts';
import { type LogEntry, levels } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { mergeByTime } from '../../../process/output/stamps.ts';
import { formatCount } from '../../../text/format.ts';
import type { Matchers } from '../output-matchers.ts';
import type { RemoteClock } from '../remote-clock.ts';
import { LiveEntries, storedEntries, type TimedLine } from '../stream-logs.ts';
import type { StampedLine } from './output-cursor.ts';
import { OutputFollower } from './output-follower.ts';
import type { Container, Runtime } from './runtime.ts';

type Stored = {
  readonly entries: readonly LogEntry[] /** Null if that is all it has. */;
  readonly cutAt: number | null;
};

const readsAtOnce = 16;
const leastTail = 50;
/** In one container. */
const mostTail = 200_000;

/** The logs of a runtime's containers, for one request. */
export class ContainerLogs {
  readonly #follower: OutputFollower;
  readonly #live: LiveEntries | null;
  #isFollowing = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly matchers: Matchers,
    private readonly clock: RemoteClock,
    private readonly request: LogRequest,
  ) {
    this.#live = request.live && new LiveEntries(matchers, request.live);
    this.#follower = new OutputFollower(runtime, {
      onLines: (container, lines) => this.#live?.add(this.#timed(container, lines)),
      onProblem: request.notice,
    });
  }

  /** Gives the history. What is printed from its last line on is live. */
  async open(): Promise<readonly LogEntry[]> {
    const history = await this.#readHistory();
    this.#isFollowing = this.#live !== null;
    this.update();
    return history;
  }

  /** Call it after each refresh. */
  update(): void {
    if (this.#isFollowing) this.#follower.update(this.runtime.containers);
  }

  close(): void {
    this.#isFollowing = false;
    this.#follower.close();
    this.#live?.flush();
  }

  /** Reads a fair share from each, and then further back only in those that may hold more of the newest entries. */
  async #readHistory(): Promise<LogEntry[]> {
    const { history, search, notice, progress } = this.request;
    const { limit = history, since = 0 } = search ?? {};
    const stored = new Map<Container, Stored>();
    let unread = this.runtime.containers.filter(({ startedAt }) => startedAt !== null);
    const share = Math.ceil((2 * Math.min(limit, history)) / Math.max(1, unread.length));
    for (let tail = Math.min(mostTail, Math.max(leastTail, share)); ; tail = Math.min(mostTail, tail * 8)) {
      for (const batch of inBatches(unread, readsAtOnce)) {
        await Promise.all(batch.map(async (container) => stored.set(container, await this.#readLast(container, tail))));
        progress?.();
      }
      const newest = mergeByTime(Array.from(stored.values(), ({ entries }) => entries)).slice(-limit);
      const oldest = newest.length < limit ? since : (newest[0]?.time ?? since);
      unread = [...stored].flatMap(([container, { cutAt }]) => (cutAt !== null && cutAt >= oldest ? container : []));
      if (unread.length > 0 && tail < mostTail) continue;
      if (unread.length > 0) notice(`only the last ${formatCount(mostTail)} lines of each container are read`);
      return newest;
    }
  }

  async #readLast(container: Container, tail: number): Promise<Stored> {
    const lines = await this.#follower.readLast(container, tail);
    const all = storedEntries(this.matchers, this.#timed(container, lines));
    // The first entry may have lost its start.
    const [first] = lines.length < tail ? [] : all.splice(0, 1);
    return { entries: this.request.search?.select(all) ?? all, cutAt: first?.time ?? null };
  }

  #timed({ id, service, command, host, name }: Container, lines: readonly StampedLine[]): TimedLine[] {
    const writer = { id, service, command, host, pool: name, pid: null };
    return lines
      .filter(({ text }) => text !== '')
      .map(({ time, text, isStderr }) => ({
        writer,
        text,
        time: this.clock.toLocal(time),
        level: isStderr ? levels.warning : undefined,
      }));
  }
}
