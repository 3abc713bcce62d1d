/** How long bulk replies that are under way may hold up a poll's reply. */
const longestDelayMs = 200;
const windowLimits = { first: 32 * 1024, least: 8 * 1024, most: 4 * 1024 * 1024 };

/**
 * Shares one connection between polls and bulk reads. Replies arrive in order, so a poll waits behind every bulk
 * reply that is under way. Bulk reads therefore take turns within a window of bytes, which grows on a fast link and
 * shrinks on a thin one. Polls do not go through it.
 */
export class BulkReads {
  /** How many bytes may be under way at once. */
  windowBytes = windowLimits.first;
  #roundTripMs = Number.POSITIVE_INFINITY;
  #underWay = 0;
  #delivered = 0;
  readonly #waiting: { readonly bytes: number; readonly start: () => void }[] = [];

  /** The quickest reply so far, or 0 before the first. */
  get roundTripMs(): number {
    return Number.isFinite(this.#roundTripMs) ? this.#roundTripMs : 0;
  }

  /** Takes how long any reply took. Every read through `run` counts by itself. */
  noteReply(ms: number): void {
    this.#roundTripMs = Math.min(this.#roundTripMs, ms);
  }

  /** Calls `read` once the window has room for `expectedBytes`. A read larger than the window goes alone. */
  async run<T>(expectedBytes: number, read: () => Promise<T>, bytesOf: (reply: T) => number): Promise<T> {
    await new Promise<void>((start) => {
      this.#waiting.push({ bytes: expectedBytes, start });
      this.#admit();
    });
    const [began, deliveredBefore] = [performance.now(), this.#delivered];
    try {
      const reply = await read();
      this.#delivered += bytesOf(reply);
      this.#resize(this.#delivered - deliveredBefore, performance.now() - began);
      return reply;
    } finally {
      this.#underWay -= expectedBytes;
      this.#admit();
    }
  }

  #admit(): void {
    for (let next = this.#waiting[0]; next; next = this.#waiting[0]) {
      if (this.#underWay >= 1 && this.#underWay + next.bytes > this.windowBytes) return;
      this.#underWay += next.bytes;
      this.#waiting.shift();
      next.start();
    }
  }

  /** `bytes` arrived, over all bulk reads, in the `ms` that one of them took. */
  #resize(bytes: number, ms: number): void {
    this.noteReply(ms);
    const delayMs = Math.max(1, ms - this.#roundTripMs);
    const fitting = Math.min(4 * bytes, (bytes * longestDelayMs) / delayMs);
    // A small reply that came in good time says nothing against a larger window.
    const wanted = delayMs > longestDelayMs ? fitting : Math.max(this.windowBytes, fitting);
    this.windowBytes = Math.min(Math.max(wanted, windowLimits.least), windowLimits.most);
  }
}
