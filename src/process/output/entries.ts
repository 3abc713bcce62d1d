import { type LogEntry, levels } from '../../model/log-entry.ts';
import { markCut, maxTextLength } from '../../text/clean.ts';
import {
  anyOf,
  closingLine,
  exceptionLine,
  frameLine,
  headerOnlyLine,
  loggedFrame,
  traceLine,
  traceOpeners,
} from './formats.ts';
import type { WriterPrefix } from './header.ts';
import { type ParsedLine, parseLine } from './parse.ts';
import { marks } from './patterns.ts';

/** One or more lines of output that make one log entry. It has the level, time and pid of the first. */
export type OutputEntry = Omit<ParsedLine, 'isLogged'> & {
  /** When its first line was read. */
  readonly readAt: number;
  /** What the patterns take it for. */
  readonly job?: LogEntry['job'];
};

type Draft = { -readonly [Key in keyof OutputEntry]: OutputEntry[Key] } & {
  readonly isLogged: boolean;
  readonly indent: number;
  /** It is an exception, or a logged warning or error, so a stack trace may follow. */
  readonly mayGetTrace: boolean;
  hasTrace: boolean;
  /** It takes every line until one matches this, and then that one. */
  until: RegExp | undefined;
  /** How many lines it takes before `until` applies. */
  skip: number;
  cut: number;
};

/** How many lines of an exception's message may stand between its first line and its stack. */
const maxLookBack = 8;
/** After this many timed entries and no other, a line with no time is taken to go on with the one before. */
const timedRun = 5;
const anyOpener = anyOf(...traceOpeners.map(({ regex }) => regex));
const [pythonTrace] = traceOpeners;
const anyLine = /^/;

function append(draft: Draft, text: string): void {
  const room = Math.max(0, maxTextLength - draft.message.length);
  draft.message += `\n${text}`.slice(0, room);
  draft.cut += Math.max(0, text.length + 1 - room);
}

function finish({ level, stamp, pid, host, message, readAt, hasTrace, job, cut }: Draft): OutputEntry {
  level ??= hasTrace || job === 'failed' ? levels.error : null;
  return { level, stamp, pid, host, readAt, job, message: cut > 0 ? markCut(message, cut) : message };
}

/** Joins the lines of one writer into entries, so that a stack trace or other continued message is one. */
export class EntryAssembler {
  /** The last is open. Those before it may yet turn out to be the start of its trace. */
  #drafts: Draft[] = [];
  /** How many entries have had a time, or null once one has had none. */
  #timed: number | null = 0;

  constructor(private readonly emit: (entry: OutputEntry) => void) {}

  /** Whether it is likely that more lines belong to the entry in hand. */
  get expectsMore(): boolean {
    return this.#drafts.some((draft) => draft.mayGetTrace || draft.hasTrace || draft.until);
  }

  /** `lineMarks` says which of the user's patterns the line matches. `prefix` was taken off its start. */
  add(line: string, lineMarks: number, readAt: number, prefix?: WriterPrefix): ParsedLine {
    const parsed = parseLine(line);
    if (!this.#continues(line, parsed, lineMarks)) this.#begin(line, parsed, readAt, prefix);
    const draft = this.#drafts.at(-1) as Draft;
    if (lineMarks & marks.fail) draft.job = 'failed';
    else if (lineMarks & (marks.ok | marks.start)) draft.job ??= lineMarks & marks.ok ? 'done' : 'started';
    return parsed;
  }

  /** Gives up waiting for further lines. */
  flush(): void {
    for (const draft of this.#drafts.splice(0)) this.emit(finish(draft));
  }

  #begin(line: string, parsed: ParsedLine, readAt: number, prefix: WriterPrefix | undefined): void {
    const { level, isLogged, message } = parsed;
    const isOpenEnded = ':{[('.includes(line.at(-1) ?? ' ');
    const opens = (isOpenEnded || !parsed.stamp) && anyOpener.test(line);
    const opener = opens ? traceOpeners.find(({ regex }) => regex.test(line)) : undefined;
    const last = this.#drafts.at(-1);
    if (isLogged || opener || last?.hasTrace || !this.expectsMore || this.#drafts.length > maxLookBack) this.flush();
    if (parsed.stamp && this.#timed !== null) this.#timed++;
    else if (!opener && !exceptionLine.test(line)) this.#timed = null;
    const takesNextLine = isLogged && (headerOnlyLine.test(line) || (isOpenEnded && line[0] !== '{'));
    this.#drafts.push({
      level,
      stamp: parsed.stamp ?? prefix?.stamp ?? null,
      pid: parsed.pid ?? prefix?.pid ?? null,
      host: parsed.host ?? prefix?.host ?? null,
      message: prefix ? prefix.text + message : message,
      readAt,
      isLogged,
      indent: line[0] === ' ' ? line.search(/\S/) : 0,
      mayGetTrace: isLogged ? (level ?? levels.info) <= levels.warning : exceptionLine.test(line),
      hasTrace: opener !== undefined,
      job: undefined,
      until: opener?.until ?? (takesNextLine ? anyLine : undefined),
      // Node first prints the line of source that threw.
      skip: Number(opener?.until !== undefined && opener !== pythonTrace),
      cut: 0,
    });
  }

  /** Adds the line to the open entry, if it belongs there. */
  #continues(line: string, parsed: ParsedLine, lineMarks: number): boolean {
    let open = this.#drafts.at(-1);
    if (!open) return false;
    const thread = open.mayGetTrace && line.endsWith("'") ? loggedFrame.exec(line.slice(0, 500))?.[1] : undefined;
    const isFrame = frameLine.test(line) || (thread !== undefined && open.message.includes(thread));
    if (!isFrame && (parsed.stamp || (parsed.isLogged && line[0] === '{'))) return false;
    if (open.until && open.hasTrace) {
      if (open.skip-- <= 0 && open.until.test(line)) open.until = undefined;
    } else if (open.until && headerOnlyLine.test(open.message)) {
      const mayGetTrace = (parsed.level ?? levels.info) <= levels.warning;
      Object.assign(open, { level: parsed.level, mayGetTrace, until: undefined });
    } else if (isFrame) {
      open = this.#joinTrace();
    } else if (!parsed.isLogged && pythonTrace?.regex.test(line)) {
      const isChained = open.hasTrace && /(?:exception:|occurred:)$/.test(open.message.slice(-12));
      if (!isChained && !(open.isLogged && open.mayGetTrace && !open.hasTrace)) return false;
      Object.assign(open, { hasTrace: true, until: pythonTrace.until });
    } else if (!this.#goesOn(open, line, parsed, lineMarks)) return false;
    else open.until = undefined;
    append(open, line);
    return true;
  }

  #goesOn(open: Draft, line: string, { isLogged, level }: ParsedLine, lineMarks: number): boolean {
    if (open.hasTrace && traceLine.test(line)) return true;
    if (line[0] === ' ' && line.search(/\S/) > open.indent)
      return open.hasTrace || (!isLogged && (open.mayGetTrace || !anyOpener.test(line)));
    if (closingLine.test(line)) return true;
    if (isLogged || lineMarks !== 0 || line[0] === '{' || anyOpener.test(line)) return false;
    return open.until !== undefined || (level === null && open.stamp !== null && (this.#timed ?? 0) >= timedRun);
  }

  /** A frame has come: joins the lines since the exception, and the logged error that they follow. */
  #joinTrace(): Draft {
    const drafts = this.#drafts;
    let first = drafts.findLastIndex((draft) => draft.mayGetTrace);
    if (first < 0) first = drafts.length - 1;
    else if (!drafts[first]?.isLogged && drafts[first - 1]?.isLogged) first--;
    const [head, ...rest] = drafts.splice(first) as [Draft, ...Draft[]];
    this.flush();
    for (const draft of rest) append(head, draft.message);
    drafts.push(Object.assign(head, { hasTrace: true, until: undefined }));
    return head;
  }
}

/** The entries of lines that are all there already. */
export function assembleEntries(lines: readonly string[], lineMarks?: Uint8Array | null): OutputEntry[] {
  const entries: OutputEntry[] = [];
  const assembler = new EntryAssembler((entry) => entries.push(entry));
  for (const [at, line] of lines.entries()) assembler.add(line, lineMarks?.[at] ?? 0, 0);
  assembler.flush();
  return entries;
}

/** How long a writer's last entry waits for further lines. */
const briefWaitMs = 100;

/** An assembler for output as it is printed. An entry is given when the next begins, or after a pause. */
export class LiveAssembler extends EntryAssembler {
  #timer: NodeJS.Timeout | undefined;

  /** `traceWaitMs` is the pause that ends an entry which expects more: longer than that between two reads. */
  constructor(
    emit: (entry: OutputEntry) => void,
    private readonly traceWaitMs: number,
    private readonly afterPause?: () => void,
  ) {
    super(emit);
  }

  addAll(lines: readonly string[], lineMarks: Uint8Array | null | undefined): void {
    const now = Date.now();
    for (const [at, line] of lines.entries()) this.add(line, lineMarks?.[at] ?? 0, now);
    this.flushAfterPause();
  }

  flushAfterPause(): void {
    clearTimeout(this.#timer);
    const timer = setTimeout(
      // After a stall, lines that are waiting to be read come first.
      () => setImmediate(() => this.#timer === timer && this.#endPause()),
      this.expectsMore ? this.traceWaitMs : briefWaitMs,
    ).unref();
    this.#timer = timer;
  }

  #endPause(): void {
    this.flush();
    this.afterPause?.();
  }
}
