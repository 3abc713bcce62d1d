/** A poll whose reads take longer than this is on a thin link or a busy server, so the next takes on fewer. */
const slowPollMs = 1000;
const readsPerPoll = { least: 20, most: 250 };

export type ScheduleOptions = {
  /** From --interval. Nothing is read again sooner, unless it is woken. */
  readonly intervalMs?: number;
  /** The longest time between two reads of something that does not change. 5 s unless given. */
  readonly longestRestMs?: number;
  /** Where changes are noticed in another way: among many things, the longest rest is this much for each. */
  readonly restMsPerItem?: number;
};

type Turn = { dueAt: number; restMs: number; readAt: number; poll: number };

/**
 * Decides which queues, or other things, a poll reads. One that changed is read in the next poll, and each read that
 * finds no change doubles its rest. When more are due than one poll can read, those due longest go first.
 */
export class ReadSchedule<Item> {
  #turns = new Map<Item, Turn>();
  #polls = 0;
  #limit = readsPerPoll.most;

  constructor(private readonly options: ScheduleOptions = {}) {}

  /**
   * Once in each poll. Calls `read`, all in one tick, for each of `items` that is new or due; it gives whether
   * anything changed. Items that are left out of `items` are forgotten.
   */
  async run(items: Iterable<Item>, read: (item: Item) => Promise<boolean>): Promise<void> {
    const { intervalMs = 1000, longestRestMs = 5000, restMsPerItem = 0 } = this.options;
    const [startedAt, readAt, poll] = [performance.now(), Date.now(), ++this.#polls];
    const fresh = (): Turn => ({ dueAt: 0, restMs: 0, readAt, poll: 0 });
    this.#turns = new Map(Array.from(items, (item) => [item, this.#turns.get(item) ?? fresh()]));
    const due = [...this.#turns].filter(([, turn]) => turn.dueAt <= startedAt);
    const unread = due.filter(([, turn]) => turn.poll === 0);
    const again = due.filter(([, turn]) => turn.poll > 0).sort(([, a], [, b]) => a.dueAt - b.dueAt);
    const chosen = [...unread, ...again.slice(0, this.#limit)];
    const longestMs = Math.max(longestRestMs, restMsPerItem * this.#turns.size);
    const reads = chosen.map(async ([item, turn], place) => {
      const changed = await read(item);
      const restMs = changed ? 0 : Math.min(longestMs, 2 * Math.max(turn.restMs, intervalMs));
      // Rests differ a little, so that things that were found together do not stay due together.
      const dueInMs = Math.max(this.options.intervalMs ?? 0, restMs * (1 - (0.25 * place) / chosen.length));
      // Polls are not punctual, so what is nearly due counts as due.
      Object.assign(turn, { restMs, readAt, poll, dueAt: startedAt + 0.9 * dueInMs });
    });
    await Promise.all(reads);
    if (chosen.length < readsPerPoll.least) return;
    const fitting = Math.floor((chosen.length * slowPollMs) / (performance.now() - startedAt));
    this.#limit = Math.max(readsPerPoll.least, Math.min(readsPerPoll.most, fitting));
  }

  /** Makes it due now, after a sign of change or a write. */
  wake(item: Item): void {
    const turn = this.#turns.get(item);
    if (turn) turn.dueAt = Math.min(turn.dueAt, performance.now());
  }

  /** When its figures were read, on our clock. Undefined if that was in the latest poll. */
  seenAt(item: Item): number | undefined {
    const turn = this.#turns.get(item);
    return turn?.poll === this.#polls ? undefined : turn?.readAt;
  }
}
