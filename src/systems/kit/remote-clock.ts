/** `toLocal` follows a change in the offset only once it is this large. */
const steadyWithinMs = 750;

type Reading = {
  /** When the time was asked for and when it arrived, on our clock. Each is the present unless given. */
  readonly askedAt?: number;
  readonly answeredAt?: number;
  /** 1000 for a clock that reads in whole seconds. */
  readonly resolutionMs?: number;
};

/** The clock of another machine. Until it has been read, it is taken to agree with ours. Times are in milliseconds. */
export class RemoteClock {
  isKnown = false;
  #aheadMs = 0;
  #steadyAheadMs = 0;

  /** Takes a reading of it. An offset that fits the reading is kept, so a slow reply moves nothing. */
  observe(time: number, { answeredAt = Date.now(), askedAt = answeredAt, resolutionMs = 0 }: Reading = {}): void {
    this.isKnown = true;
    this.#aheadMs = Math.min(Math.max(this.#aheadMs, time - answeredAt), time + resolutionMs - askedAt);
    if (Math.abs(this.#aheadMs - this.#steadyAheadMs) > steadyWithinMs)
      this.#steadyAheadMs = Math.round(this.#aheadMs / 1000) * 1000;
  }

  /** What it shows now, to work out the age of something that it stamped. */
  now(): number {
    return Date.now() + this.#aheadMs;
  }

  /** One of its times, on our clock. It is corrected in whole seconds, so it is the same whenever it is read. */
  toLocal(time: number): number {
    return Math.round(time) - this.#steadyAheadMs;
  }
}
