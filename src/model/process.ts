export type ProcessStat = {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** The program's short name. */
  readonly name: string;
  /** It has exited, and its parent has not collected it yet. */
  readonly zombie: boolean;
  readonly suspended: boolean;
  /** Tells it from a later process with the same pid. */
  readonly birth: number;
  readonly cpuMs: number;
  /** CPU time of the children that it has collected. Null where the system does not say. */
  readonly reapedCpuMs: number | null;
  /** Resident, with the pages that it shares. */
  readonly memoryBytes: number;
  /** Bit masks of the first 31 signals. Null where the system does not say. */
  readonly signals: { readonly caught: number; readonly ignored: number } | null;
};

/** A process's output pipes, kept open for reading. */
export type HeldOutput = {
  /** Empties them, so that no writer waits. Call it only once the keeper has stopped reading. */
  discard(): void;
  close(): void;
};

/** The processes of one machine. */
export type ProcessTable = {
  pids(): readonly number[];
  /** The pid that was given out last, also to a thread. Null where the system does not say. */
  lastPid(): number | null;
  /** Far cheaper than a `stat` that finds nothing. */
  has(pid: number): boolean;
  /** False only if no process is in that group. Far cheaper than a listing. */
  hasGroup(group: number): boolean;
  /** When its figures were read, in milliseconds on a clock that is never set. */
  readAt(): number;
  stat(pid: number): ProcessStat | null;
  command(pid: number): string;
  /** The command's words. Where the system joins them, as ps does, a word with spaces comes in pieces. */
  words(pid: number): readonly string[];
  /** On our clock. */
  startedAt(stat: ProcessStat): number;
  /** Resident bytes, each shared page divided among those that share it. Slow to read, and null where it cannot be. */
  proportionalBytes(pid: number): number | null;
  /** False for another user's process. */
  maySignal(pid: number): boolean;
  /** Names the pipe at a descriptor. Null for anything else, and where the system does not say. */
  pipeAt(pid: number, fd: number): string | null;
  /** The text at a path that may lead to a running shell's script. Null unless it is a regular file of up to 64 KiB. */
  scriptAt(path: string): string | null;
  holdOutput(pid: number): HeldOutput;
};
