import type { LogSearch } from '../../logs/search.ts';

/** How long reading may keep the keys waiting, and how many matches are read between looks at the clock. */
const sliceMs = 6;
const batchSize = 500;

/** Hands each match of a search over once, oldest first, a slice of time at a time. */
export class MatchReader {
  #next = 0;
  #isDone = false;
  #pending: NodeJS.Immediate | undefined;

  constructor(
    private readonly search: LogSearch,
    private readonly take: (sequence: number) => void,
    private readonly onProgress: (isDone: boolean) => void,
  ) {}

  /** Every match so far has been handed over. */
  get isDone(): boolean {
    return this.#isDone;
  }

  /** Reads the matches before `end`, going on in the background if there are many. */
  read(end: number): void {
    this.close();
    // A search goes backwards from the newest entry, so its oldest match is known only once it is done.
    if (this.#next === 0 && !this.search.done) return;
    this.#isDone = false;
    for (const deadline = performance.now() + sliceMs; !this.#isDone && performance.now() < deadline; ) {
      const batch = this.search.from(this.#next, batchSize).filter((sequence) => sequence < end);
      for (const sequence of batch) this.take(sequence);
      this.#next = (batch.at(-1) ?? this.#next - 1) + 1;
      this.#isDone = batch.length < batchSize;
    }
    if (this.#isDone) return;
    this.#pending = setImmediate(() => {
      this.read(end);
      this.onProgress(this.#isDone);
    });
  }

  close(): void {
    clearImmediate(this.#pending);
  }
}
