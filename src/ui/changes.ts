import type { Change, Outcome } from './view.ts';

/** The writes made from this screen. */
export class Changes {
  readonly running = new Set<Change>();
  /** To print once the screen is gone. */
  readonly outcomes: Outcome[] = [];
  /** Takes back the last change that can be taken back. */
  undo: (() => void) | undefined;
  #last: Change | undefined;

  constructor(private readonly onEnd: (change: Change, outcome: Outcome) => void) {}

  /** The newest that is running, or else the last one. */
  get latest(): Change | undefined {
    return [...this.running].at(-1) ?? this.#last;
  }

  /** The services that are being restarted. */
  get rolling(): string[] {
    return [...this.running].flatMap(({ restarts = [] }) => restarts);
  }

  add(change: Change): void {
    this.running.add(change);
    void change.done.then((outcome) => {
      this.running.delete(change);
      this.outcomes.push(outcome);
      this.#last = change;
      this.undo = change.undo ?? this.undo;
      this.onEnd(change, outcome);
    });
  }
}
