import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { PassThrough, type Readable } from 'node:stream';
import { SourceError } from '../../errors.ts';
import type { CommandOptions, CommandStream } from '../../model/machine.ts';
import { endOf, endShell, quote, untilInputCloses } from '../../process/commands.ts';
import { type Login, setAwaited } from './login.ts';
import { lastLine } from './reasons.ts';

export type ShellResult = { readonly code: number; readonly stdout: Buffer; readonly stderr: string };

/** sshd allows a connection ten sessions, and streams need some. */
const maxShells = 4;
/** A script waits this long for a busy shell before another is started. */
const patienceMs = 200;

/** Gives what comes ahead of a line that begins with `mark`, and leaves the stream paused. The line is the last for now. */
function readUntil(stream: Readable, mark: string): Promise<{ bytes: Buffer; rest: string }> {
  return new Promise((resolve) => {
    const pieces: Buffer[] = [];
    const line = new RegExp(`\\n${mark}(.*)\\n`);
    let [tail, size] = ['', 0];
    const take = (piece: Buffer): void => {
      pieces.push(piece);
      size += piece.length;
      tail = tail.slice(-2 * mark.length) + piece.toString('latin1');
      const found = line.exec(tail);
      if (!found) return;
      stream.off('data', take).pause();
      const all = Buffer.concat(pieces);
      const start = size - tail.length + found.index;
      stream.unshift(all.subarray(start + found[0].length));
      resolve({ bytes: all.subarray(0, start), rest: found[1] ?? '' });
    };
    stream.on('data', take).resume();
  });
}

/** A shell on the other machine that runs one script after another. It ends, with its children, when its input closes. */
class Shell {
  isOpen = true;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #mark = randomUUID();
  readonly #ready: Promise<unknown>;
  #fail: (error: unknown) => void = () => {};

  constructor(login: Login, onBytes: (count: number) => void) {
    const child = login.startShell();
    this.#child = child;
    setAwaited(child, false);
    // The account's start-up files may print, and the first shell may read ahead, so nothing is sent until this is back.
    child.stdin.write(`{ echo "printf '\\\\n%s\\\\n' ${this.#mark}"; cat; ${endShell}; } | { sh; ${endShell}; }\n`);
    this.#ready = readUntil(child.stdout, this.#mark);
    child.stdout.on('data', (piece: Buffer) => onBytes(piece.length));
    let said = '';
    const hear = (piece: Buffer): void => {
      said = (said + piece).slice(-1000);
    };
    for (const output of [child.stdout, child.stderr]) output.on('data', hear);
    void this.#ready.then(() => {
      for (const output of [child.stdout, child.stderr]) output.off('data', hear);
      said = '';
    });
    const ended = (): void => this.close(new SourceError(lastLine(said) || 'the shell has ended'));
    child.on('error', ended).on('close', ended);
  }

  run(script: string): Promise<ShellResult> {
    const { stdin, stdout, stderr } = this.#child;
    const mark = this.#mark;
    return new Promise((resolve, reject) => {
      this.#fail = reject;
      void this.#ready.then(async () => {
        stdin.write(
          `(eval ${quote(script)}) </dev/null; printf '\\n%s %d\\n' ${mark} $?; printf '\\n%s\\n' ${mark} >&2\n`,
        );
        const [output, errors] = await Promise.all([readUntil(stdout, mark), readUntil(stderr, mark)]);
        resolve({ code: Number(output.rest), stdout: output.bytes, stderr: errors.bytes.toString() });
      });
    });
  }

  close(reason: unknown): void {
    this.isOpen = false;
    this.#fail(reason);
    this.#child.stdin.destroy();
    this.#child.kill();
  }
}

/** Runs scripts through one login, in shells that stay open: a new session costs many times more than a script. */
export class Shells {
  bytesReceived = 0;
  #all: Shell[] = [];
  readonly #busy = new Set<Shell>();
  readonly #waiting = new Set<() => void>();

  constructor(private readonly login: Login) {
    login.ended.addEventListener('abort', () => {
      for (const shell of this.#all) shell.close(login.ended.reason);
    });
  }

  async run(script: string, signal?: AbortSignal): Promise<ShellResult> {
    const shell = await this.#take();
    const abort = (): void => shell.close(signal?.reason);
    signal?.addEventListener('abort', abort);
    try {
      signal?.throwIfAborted();
      return await shell.run(script);
    } finally {
      signal?.removeEventListener('abort', abort);
      this.#busy.delete(shell);
      for (const wake of this.#waiting) wake();
    }
  }

  /** In a session of its own. */
  stream(words: readonly string[], { signal, env }: CommandOptions): CommandStream {
    const child = this.login.startShell();
    const mark = randomUUID();
    const stdout = new PassThrough();
    child.stdin.write(`printf '\\n%s\\n' ${mark}; ${untilInputCloses(words, env)}`);
    let hasBegun = false;
    void readUntil(child.stdout, mark).then(() => {
      hasBegun = true;
      child.stdout.pipe(stdout);
    });
    const end = (): void => {
      child.stdin.destroy();
      child.stdout.destroy();
      child.kill();
    };
    signal?.addEventListener('abort', end);
    if (signal?.aborted) end();
    const ended = endOf(child).finally(() => {
      signal?.removeEventListener('abort', end);
      if (!hasBegun || signal?.aborted) stdout.end();
    });
    return { stdout, ended };
  }

  async #take(): Promise<Shell> {
    for (const since = performance.now(); ; ) {
      this.login.ended.throwIfAborted();
      this.#all = this.#all.filter(({ isOpen }) => isOpen);
      const hasWaited = performance.now() - since >= patienceMs;
      let shell = this.#all.find((one) => !this.#busy.has(one));
      if (!shell && this.#all.length < (hasWaited ? maxShells : 1)) {
        shell = new Shell(this.login, (count) => {
          this.bytesReceived += count;
        });
        this.#all.push(shell);
      }
      if (shell) {
        this.#busy.add(shell);
        return shell;
      }
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          clearTimeout(timer);
          this.#waiting.delete(wake);
          resolve();
        };
        const timer = setTimeout(wake, patienceMs);
        this.#waiting.add(wake);
      });
    }
  }
}
