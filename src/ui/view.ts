import type { ViewSnapshot } from '../columns/view-snapshot.ts';
import type { LogQuery } from '../logs/filter.ts';
import type { Session } from '../session.ts';
import type { Style } from '../text/styled.ts';
import type { Handlers } from './keys.ts';
import type { LogBuffer } from './logs/log-buffer.ts';
import type { Field } from './text/field.ts';
import type { Line, Size } from './text/line.ts';

/** What goes into a panel: its rows, and the four texts set into its border. */
export type Content = {
  readonly title: Line;
  readonly corner?: Line;
  readonly lines: readonly Line[];
  readonly note?: Line;
  readonly status?: Line;
};

/** The user's choice of order, by a column's name. It carries over from one table to the next. */
export type Sort = { readonly name: string; readonly reversed: boolean };

/** What a view is told before each frame. */
export type ViewInput = {
  readonly fleet: ViewSnapshot;
  readonly sort: Sort | null;
  /** Goes up as each write ends: whatever was read before may be out of date. */
  readonly changesEnded: number;
  /** Log entries from this sequence number on came after the screen was frozen. */
  readonly logEnd: number;
};

/** The inside of a view's panel. */
export type Area = Size & { readonly isFocused: boolean; readonly isAlone: boolean };

/** A part of the screen with its own state. Before each frame it gets `update`, then `fit`. */
export type View = {
  /** Takes in the latest data. It may start a read. */
  update?(input: ViewInput): void;
  /** Scrolls and measures for this much room. */
  fit(area: Area): void;
  /** Changes nothing and starts no read. */
  draw(): Content;
  handlers(): Handlers;
  /** Stops its reads. */
  close?(): void;
};

/** Whose logs to show. */
export type LogScope = { readonly label: string } & Partial<Pick<LogQuery, 'only' | 'except' | 'terms' | 'keeps'>>;

/** What fills the main panel. Pages stack: Enter opens one, Esc goes back. */
export type Page = View & {
  /** For a page that shares the screen with charts and logs: how many rows it could fill. */
  readonly wantedRows?: number;
  logScope?(): LogScope | null;
  unmark?(): void;
  /** Clears its filter and marks, and puts the cursor on this row. False when it has no such row. */
  moveTo?(id: string): boolean;
  /** The row at the cursor, for the side pane. It starts no read. */
  describeRow?(size: Size): Content;
};

/** Takes the place of the log pane, and all the keys. */
export type Dialog = View & {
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

export type Outcome = { readonly exitCode: number; readonly lines: readonly string[] };

/** A write under way, and the dialog that shows it. */
export type Change = Dialog & {
  /** Never rejects. */
  readonly done: Promise<Outcome>;
  /** The services that it restarts. */
  readonly restarts?: readonly string[];
  /** One line on how far it is, for when its dialog is hidden. */
  headline(): Line;
  /** Asks it to end at the next safe point. */
  stop?(): void;
  /** Once it has ended: opens the preview that takes it back. */
  readonly undo?: () => void;
  /** Stops waiting for it. */
  abandon?(): void;
};

/** Things for a newcomer to try, each with its keys. */
export type Tour = readonly (readonly [goal: string, keys: string])[];

/** What a view may ask of the screen around it. */
export type Screen = {
  readonly session: Session;
  readonly logs: LogBuffer;
  readonly tour?: Tour;
  open(page: Page): void;
  /** Puts a page in the place of the one on top. */
  replace(page: Page): void;
  showDialog(dialog: Dialog | null): void;
  /** Shows a dialog, unless that would take the keys from something being typed or confirmed. */
  offerDialog(dialog: Dialog): void;
  ask(prompt: Prompt): void;
  /** Shows a line in place of the hints, until the next key. */
  say(text: string, style: Style): void;
  sortBy(sort: Sort): void;
  /** Shows a confirmed write until it ends. */
  begin(change: Change): void;
  copy(text: string): void;
  /** Asks for a frame, after a view's state has changed in the background. */
  refresh(): void;
  /** The same, batched, for progress that comes quickly. */
  refreshSoon(): void;
};
