import type { Dialog } from './panes/pane.ts';
import type { Line } from './text/line.ts';

export type Outcome = { readonly exitCode: number; readonly lines: readonly string[] };

/** A write under way, and the dialog that shows it. */
export type Change = Dialog & {
  /** Never rejects. */
  readonly done: Promise<Outcome>;
  /** The services that it restarts. */
  readonly rolls?: ReadonlySet<string>;
  /** One line on how far it is, for when its dialog is hidden. */
  headline(): Line;
  /** Asks it to end at the next safe point. */
  stop?(): void;
  /** Stops waiting for it. */
  abandon?(): void;
};

/** The writes made from this screen. */
export class Changes {
  readonly running = new Set<Change>();
  /** To print once the screen is gone. */
  readonly outcomes: Outcome[] = [];
  #last: Change | undefined;

  constructor(private readonly onEnd: (change: Change, outcome: Outcome) => void) {}

  get endedCount(): number {
    return this.outcomes.length;
  }

  /** The newest that is running, or else the last one. */
  get latest(): Change | undefined {
    return [...this.running].at(-1) ?? this.#last;
  }

  /** Whether this service, or any, is being restarted. */
  isRolling(service?: string): boolean {
    return [...this.running].some(({ rolls }) => rolls && (service === undefined || rolls.has(service)));
  }

  add(change: Change): void {
    this.running.add(change);
    void change.done.then((outcome) => {
      this.running.delete(change);
      this.outcomes.push(outcome);
      this.#last = change;
      this.onEnd(change, outcome);
    });
  }
}
