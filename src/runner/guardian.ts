import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { fileURLToPath } from 'node:url';
import type { StopProgress } from '../process/stop/tree-stop.ts';
import type { ServiceSpec } from './spec.ts';

/** What the guardian needs to stop one worker as its pool would have. */
export type GuardedWorker = Pick<ServiceSpec, 'signal' | 'killAfter'> & {
  readonly pid: number;
  /** For a worker that is stopped between jobs: its idle pattern, and the process that prints that line. */
  readonly idle?: { readonly pattern: string; readonly writer: number };
  /** Its stop has begun. */
  readonly progress?: StopProgress;
};

/** Keeps the last line that it was sent. When its input ends, the pool has died, and guardian-main.ts gets that line. */
const script = `
trap '' INT TERM HUP QUIT
while read -r line; do workers=$line; done
[ -z "$workers" ] || printf %s "$workers" | "$@"
`;

/** A small shell process that has the workers stopped if their pool is killed and cannot do so itself. */
export class Guardian {
  readonly #workers = new Map<number, GuardedWorker>();
  #shell: ChildProcess | undefined;
  #isTelling = false;
  #isStale = false;

  /** Takes the place of what was said of that pid before. */
  watch(worker: GuardedWorker): void {
    this.#workers.set(worker.pid, worker);
    this.#tell();
  }

  forget(pid: number): void {
    this.#workers.delete(pid);
    this.#tell();
  }

  close(): void {
    this.#shell?.stdin?.end('\n');
  }

  /** The shell reads a byte at a time, so changes that come while it reads go out together. */
  #tell(): void {
    this.#isStale = true;
    if (this.#isTelling) return;
    this.#isTelling = true;
    setImmediate(() => {
      this.#isStale = false;
      this.#shell ??= this.#start();
      this.#shell.stdin?.write(`${JSON.stringify([...this.#workers.values()])}\n`, (error) => {
        this.#isTelling = Boolean(error);
        if (this.#isStale) this.#tell();
      });
    });
  }

  #start(): ChildProcess {
    const program = [process.execPath, fileURLToPath(new URL('guardian.js', import.meta.url))];
    const shell = spawn('/bin/sh', ['-c', script, 'hivetop-guardian', ...program], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
      env: { PATH: process.env.PATH },
    });
    // An image with no shell is a container, and there the workers end with it anyway.
    shell.on('error', () => {}).unref();
    (shell.stdin as Socket | null)?.on('error', () => {}).unref();
    return shell;
  }
}
