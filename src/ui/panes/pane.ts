import type { Selection } from '../../logs/filter.ts';
import type { Handlers } from '../keys.ts';
import type { Field } from '../text/field.ts';
import type { Line, Size } from '../text/line.ts';

/** What goes into a panel: its rows, and the four texts set into its border. */
export type Content = {
  readonly title: Line;
  readonly corner?: Line;
  readonly lines: readonly Line[];
  readonly note?: Line;
  readonly status?: Line;
};

export type Pane = {
  /** At most `size.height` lines. */
  draw(size: Size): Content;
  handlers(): Handlers;
};

/** Whose logs to show. */
export type LogScope = { readonly label: string; readonly only: Selection };

/** What fills the main panel. Pages stack: Enter opens one, Esc goes back. */
export type Page = Pane & {
  /** Set on a page that its own key closes again. */
  readonly name?: string;
  /** For a page that shares the screen with charts and logs: how many rows it could fill. */
  wantedRows?(): number;
  logScope?(): LogScope | null;
  unmark?(): void;
};

/** Takes the place of the log pane, and all the keys. */
export type Dialog = Pane & {
  /** Gets the keys that edit text. */
  readonly field?: Field;
};

/** A line of input, in place of the hints. */
export type Prompt = {
  readonly label: string;
  readonly field: Field;
  /** Shown beside the text: how to write it. */
  readonly help: string;
  problem?(): string | null;
  accept?(text: string): void;
  cancel?(): void;
};

export function clamp(value: number, lowest: number, highest: number): number {
  return Math.max(lowest, Math.min(highest, value));
}
