import type { Readable } from 'node:stream';
import type { ProcessTable } from './process.ts';

/** Where a server listens. */
export type Place = { readonly socketPath: string } | { readonly host: string; readonly port: number };

export type CommandOptions = {
  /** Ends the command. */
  readonly signal?: AbortSignal;
  /** Added to the account's own environment. */
  readonly env?: Readonly<Record<string, string>>;
};

/** `code` is null for a command that a signal ended. */
export type CommandEnd = { readonly code: number | null; readonly stderr: string };
export type CommandResult = CommandEnd & { readonly stdout: string };

export type CommandStream = {
  readonly stdout: Readable;
  /** Never rejects. The code is 127 for a missing program, and `stderr` is only the end of what it wrote there. */
  readonly ended: Promise<CommandEnd>;
};

export type SignalResult = 'sent' | 'gone' | 'forbidden';

/**
 * The machine that a source is on: this one, or another through SSH. Its facts are known from the source's `connect`
 * on. When the link is lost, calls throw a SourceError with ssh's reason, and streams and sockets end.
 */
export type Machine = {
  /** It is the one that hivetop runs on. */
  readonly isLocal: boolean;
  /** Its own name for itself, which its workers report too. */
  readonly host: string;
  /** The account's home folder. Throws a RefusedError where it cannot be learnt. */
  readonly home: string;
  readonly uid: number | null;
  /** Null where commands can be run. Else why not, and all but `reach` throw a RefusedError that says so. */
  readonly whyNoShell: string | null;
  /** In milliseconds: what its clock shows now, and one of its times on our clock. */
  readonly clock: { now(): number; toLocal(time: number): number };
  /** Only another machine has it. Runs a script in its POSIX shell, and gives the bytes that it printed. */
  readonly shell?: { run(script: string): Promise<Buffer>; bytesReceived(): number };
  /** One of the account's environment variables. */
  variable(name: string): string | undefined;
  /**
   * Where to connect from here, to get to a place as that machine sees it. Ask anew for each Connection.
   * It may throw as connecting would, with the code ENOENT or EACCES.
   */
  reach(place: Place): Promise<Place>;
  /** Runs a program to its end; no word is seen by a shell. Throws with the code ENOENT if there is no such program. */
  run(words: readonly string[], options?: CommandOptions & { readonly input?: string }): Promise<CommandResult>;
  /** Runs a program until it ends, the signal aborts or hivetop is gone. Through SSH, more than six at once cost a login each. */
  stream(words: readonly string[], options?: CommandOptions): CommandStream;
  /**
   * Its processes. Another machine's table is a snapshot: it lists them all, but has commands and shared memory only of
   * `roots`, their descendants and their process groups, and what a stop asks for only with `forStop`.
   */
  processes(roots: readonly number[], options?: { readonly forStop?: boolean }): Promise<ProcessTable>;
  /** A negative pid is a process group. Signals arrive in the order of the calls. */
  signal(pid: number, signal: number): Promise<SignalResult>;
  /** A small file's text. Throws with the code ENOENT or EACCES. Logs are read with a FileFollower. */
  readFile(path: string): Promise<string>;
};
