import { execFileSync } from 'node:child_process';
import { closeSync, constants, mkdtempSync, openSync, readlinkSync, readSync, rmSync, writeSync } from 'node:fs';
import { Socket, type SocketConstructorOpts } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** As large as a pipe can be. Every piece is turned into text before the next is read. */
const scratch = Buffer.allocUnsafeSlow(1024 * 1024);

/** One output stream of a worker. */
export class Pipe {
  /** The file descriptor for the worker. It can read too, so that SIGPIPE spares the job when the pool is killed. */
  readonly workerEnd: number;
  readonly socket: Socket;
  readonly #fd: number;

  constructor(fifo: string) {
    this.workerEnd = openSync(fifo, constants.O_RDWR);
    this.#fd = openSync(fifo, constants.O_RDONLY);
    // With `onread`, a paused socket reads nothing ahead.
    const callback = (length: number): unknown => void this.socket.emit('data', scratch.subarray(0, length));
    const options = { fd: this.#fd, writable: false, onread: { buffer: scratch, callback } };
    this.socket = new Socket(options as SocketConstructorOpts).resume();
  }

  /** As /proc shows it among a process's descriptors. */
  get name(): string {
    return readlinkSync(`/proc/self/fd/${this.#fd}`);
  }

  /**
   * Fills the empty pipe, so that the worker's next write has to wait. Gives the function that empties it again,
   * and calls `then` with no delay.
   */
  plug(): (then: () => void) => void {
    const fd = openSync(`/proc/self/fd/${this.#fd}`, constants.O_WRONLY | constants.O_NONBLOCK);
    try {
      const length = writeSync(fd, scratch.fill('\n'));
      this.socket.pause();
      return (then) => {
        this.socket.resume();
        readSync(this.#fd, scratch, 0, length, null);
        then();
      };
    } finally {
      closeSync(fd);
    }
  }
}

export type Pipes = { readonly stdout: Pipe; readonly stderr: Pipe };

/**
 * Node gives a child sockets for pipes, and on Linux a program cannot open a socket as /dev/stdout. So a
 * worker's two streams are FIFOs. Null where none are needed or can be made, as on a read-only file system.
 */
export function makePipes(): Pipes | null {
  if (process.platform !== 'linux') return null;
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(tmpdir(), 'hivetop-pipes-'));
    const [stdout, stderr] = [join(folder, 'stdout'), join(folder, 'stderr')];
    execFileSync('mkfifo', [stdout, stderr], { stdio: 'ignore' });
    return { stdout: new Pipe(stdout), stderr: new Pipe(stderr) };
  } catch {
    return null;
  } finally {
    if (folder) rmSync(folder, { recursive: true, force: true });
  }
}

/** The pipes of a worker whose pool has gone, found among its processes. Those that are not found are left out. */
export function reopenPipes(pids: readonly number[]): Partial<Pipes> {
  const found: { stdout?: Pipe; stderr?: Pipe } = {};
  for (const path of pids.flatMap((pid) => [`/proc/${pid}/fd/1`, `/proc/${pid}/fd/2`])) {
    try {
      const name = /\/hivetop-pipes-\w+\/(stdout|stderr)/.exec(readlinkSync(path))?.[1] as keyof Pipes | undefined;
      if (name) found[name] ??= new Pipe(path);
    } catch {
      // The process has gone, or there is no /proc.
    }
  }
  return found;
}
