import { type LogEntry, levels } from '../../model/log-entry.ts';
import type { LogRequest } from '../../model/source.ts';
import { formatCount } from '../../text/format.ts';

/** A failed attempt. Its text is already cleaned, and its time is on our clock. */
export type Failure = Pick<LogEntry, 'failure'> & {
  readonly time: number;
  readonly service: string;
  readonly message: string;
  /** `error` unless given. */
  readonly level?: 'warning' | 'error';
};

function toEntries(failures: readonly Failure[]): LogEntry[] {
  return failures
    .map(({ level = 'error', ...failure }) => ({ ...failure, level: levels[level], host: null, pool: null, pid: null }))
    .sort((a, b) => a.time - b.time);
}

/** A job system's failures stand in for the logs that it does not keep. */
export class FailureLog {
  #follower: LogRequest | null = null;

  /** `maxHistory` is how many stored failures are read at most, whatever is asked for. */
  constructor(
    private readonly system: string,
    private readonly maxHistory: number,
  ) {}

  /** Somebody wants live entries, so new failures are worth reading. */
  get isFollowed(): boolean {
    return this.#follower !== null;
  }

  /**
   * Does what `Connection.readLogs` asks. `readNewest` gives up to `count` of the newest stored failures, in any
   * order, and how many are stored in all. The reader is told when that is fewer than it could expect.
   */
  async read(
    request: LogRequest,
    readNewest: (count: number) => Promise<{ readonly failures: readonly Failure[]; readonly total: number }>,
  ): Promise<LogEntry[]> {
    if (request.live) this.#follower = request;
    if (request.history === 0) return [];
    const { failures, total } = await readNewest(Math.min(request.history, this.maxHistory));
    if (failures.length < Math.min(request.history, total)) {
      const counts = `${formatCount(failures.length)} of ${formatCount(total)}`;
      request.notice(`${this.system}: showing the last ${counts} stored failures`);
    }
    return toEntries(failures);
  }

  /** Takes new failures, in any order. */
  send(failures: readonly Failure[]): void {
    for (const entry of toEntries(failures)) this.#follower?.live?.(entry);
  }

  /** Tells the follower that some failures were not seen. */
  notice(text: string): void {
    this.#follower?.notice(text);
  }
}
