import { constants as files, readlinkSync } from 'node:fs';
import { constants } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { readProc } from '../process/process-table.ts';
import { sendSignal } from '../process/signals.ts';
import { sleep } from '../time.ts';
import type { Pipe, Pipes } from './pipes.ts';
import type { WorkerOutput } from './worker-output.ts';

/** A write that we cannot see waiting, such as another thread's, is held up for no longer than this. */
const longestPlugMs = 10_000;
/** The numbers of the system calls write and writev. */
const writeCalls = { x64: [1, 20], arm64: [64, 66], riscv64: [64, 66], arm: [4, 146], ia32: [4, 146] }[
  process.arch as string
];

const { SIGCONT, SIGSTOP } = constants.signals;

function writesTo(pid: number, fd: number, pipe: Pipe): boolean {
  try {
    return readlinkSync(`/proc/${pid}/fd/${fd}`) === pipe.name;
  } catch {
    return false;
  }
}

/**
 * Finds a moment between two jobs of a worker. A worker that has printed its idle line may have taken a job since
 * without a word. So it is frozen inside the very write of that line, where it has done nothing further yet.
 */
export class IdleStop {
  /** `writer` is the process that prints the idle line, and `group` the worker's process group. */
  constructor(
    readonly writer: number,
    private readonly group: number,
    private readonly pipes: Partial<Pipes> | null,
    private readonly output: Pick<WorkerOutput, 'idle' | 'idleStream' | 'reads'>,
  ) {}

  /** It can be frozen in a write: it prints straight to the pool and waits for its writes, and the system shows them. */
  get isExact(): boolean {
    const { writer } = this;
    const pipe = this.#pipe;
    const fd = pipe && [1, 2].find((candidate) => writesTo(writer, candidate, pipe));
    if (!fd || !writeCalls || readProc(writer, 'syscall') === '') return false;
    const flags = /flags:\s*(\d+)/.exec(readProc(writer, `fdinfo/${fd}`))?.[1] ?? '';
    return !(Number.parseInt(flags, 8) & files.O_NONBLOCK);
  }

  /** Calls `act` once, with the worker frozen at an idle line. Where that cannot be exact, it is just after one. */
  async whileIdle(act: () => void, abort: AbortSignal): Promise<void> {
    while (!abort.aborted && sendSignal(this.writer, 0) !== 'gone') {
      const { isExact } = this;
      if (!isExact && !this.output.idle) {
        await sleep(5);
        continue;
      }
      await this.#freeze();
      // That fails when the worker has just gone, or no descriptor is to spare.
      const isCaught = !isExact || (await this.#passOneWrite(abort).catch(() => sleep(100)));
      if (isCaught && this.output.idle) {
        act();
        break;
      }
      // In an exact stop it stays frozen until its pipe is plugged again, or its next line would slip through.
      if (!isExact || isCaught === undefined) this.#signal(SIGCONT);
    }
    this.#signal(SIGCONT);
  }

  get #pipe(): Pipe | undefined {
    const pipe = this.pipes?.[this.output.idleStream ?? 'stdout'];
    return pipe?.socket.destroyed ? undefined : pipe;
  }

  #signal(signal: number): void {
    sendSignal(this.writer, signal);
    sendSignal(-this.group, signal);
  }

  /** Waits until it stands still, and all that it has printed is read. */
  async #freeze(): Promise<void> {
    this.#signal(SIGSTOP);
    const isMoving = (): boolean => /^State:\s*[^TZ\s]/m.test(readProc(this.writer, 'status'));
    for (let waits = 0; waits < 1000 && isMoving(); waits++) await sleep(1);
    for (let quietTurns = 0, turns = 0; quietTurns < 3 && turns < 100; turns++) {
      const { reads } = this.output;
      await nextTurn();
      quietTurns = this.output.reads === reads ? quietTurns + 1 : 0;
    }
  }

  /** The system call in which it waits to write to `pipe`, with its arguments. Null if none came in time. */
  async #awaitWrite(pipe: Pipe, abort: AbortSignal): Promise<string | null> {
    const deadline = performance.now() + longestPlugMs;
    for (let pauseMs = 1; performance.now() < deadline; pauseMs = Math.min(50, pauseMs * 2)) {
      await sleep(pauseMs);
      const call = readProc(this.writer, 'syscall');
      if (call === '' || abort.aborted || pipe !== this.#pipe) break;
      const [number = -1, fd = -1] = call.split(' ').map(Number);
      if (writeCalls?.includes(number) && writesTo(this.writer, fd, pipe)) return call;
    }
    return null;
  }

  /** Plugs its pipe until it waits to write, and sends STOP as that write is let through. True if STOP was in time. */
  async #passOneWrite(abort: AbortSignal): Promise<boolean> {
    const pipe = this.#pipe;
    if (!pipe) return false;
    const unplug = pipe.plug();
    this.#signal(SIGCONT);
    const call = await this.#awaitWrite(pipe, abort);
    const { reads } = this.output;
    unplug(() => process.kill(this.writer, SIGSTOP));
    await this.#freeze();
    return call === readProc(this.writer, 'syscall') && this.output.reads > reads;
  }
}
