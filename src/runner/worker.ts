import { once } from 'node:events';
import { sumKnown } from '../collections.ts';
import { levels } from '../model/log-entry.ts';
import { marks, type OutputMatcher } from '../process/output/patterns.ts';
import { type ProcessTable, processTable } from '../process/process-table.ts';
import type { ProcessUsage } from '../process/processes.ts';
import type { JobFigures, StopKind, WorkerStatus } from '../protocols/pool/protocol.ts';
import { cleanName } from '../text/clean.ts';
import { formatDuration } from '../text/format.ts';
import { sleep } from '../time.ts';
import type { Guardian } from './guardian.ts';
import { IdleStop } from './idle-stop.ts';
import { explainLaunchError, type Launched, launch } from './launch.ts';
import { groupMembers, judgeStop, sendSignal } from './signals.ts';
import type { ServiceSpec } from './spec.ts';
import { type OutputSink, type StreamName, WorkerOutput } from './worker-output.ts';

/** What the workers of one service need from their pool. */
export type Surroundings = Pick<OutputSink, 'redact' | 'lines'> & {
  readonly spec: ServiceSpec;
  readonly matcher: OutputMatcher;
  readonly pool: string;
  readonly guardian: Guardian;
  entry(pid: number | null, level: number, message: string, time: number): void;
  /** Logs what the pool itself did or saw. */
  tell(pid: number | null, level: number, message: string): void;
  /** The status is out of date. */
  changed(): void;
};

export type Exit = {
  readonly reason: string;
  readonly livedMs: number;
  /** It was not asked to go, and did not end a working life with exit code 0. */
  readonly crashed: boolean;
};

/** With no ready pattern, a worker counts as started once it has lived this long. */
const startingMs = 1000;
const stuckAfterMs = 30_000;
/** CPU time comes in steps of 10 ms, so a light worker shows only over several beats. */
const cpuBeats = 5;
/** After a read this large, a worker waits a turn, so that a flood does not keep the pool from its other work. */
const floodBytes = 16_384;

/** One process of a service, and all that it starts. */
export class Worker {
  readonly pid: number | null;
  /** Set once its first process has ended. */
  exit: Exit | null = null;
  readonly exited: Promise<Exit>;
  /** Resolves when nothing of its process group is left. */
  readonly gone: Promise<void>;

  readonly #startedAt = Date.now();
  readonly #born = performance.now();
  readonly #output: WorkerOutput;
  #phase: 'working' | 'leaving' | 'gone' = 'working';
  #launched: Launched | undefined;
  #idleStop: IdleStop | undefined;
  #usage: ProcessUsage | undefined;
  #cpuPercents: number[] = [];
  #figures: JobFigures = {};
  #onStop: StopKind = 'unknown';
  #suspended = false;
  #killTimer: NodeJS.Timeout | undefined;

  constructor(
    readonly id: string,
    private readonly around: Surroundings,
  ) {
    this.#output = new WorkerOutput(around.matcher, {
      redact: around.redact,
      lines: around.lines,
      entry: (level, message, time) => around.entry(this.pid, level, message, time),
    });
    const ending = new Promise<{ reason: string; clean: boolean }>((resolve, reject) => {
      this.#launched = launch(around.spec, around.pool);
      if (this.#launched.child.on('error', reject).pid) resolve(this.#follow(this.#launched));
    }).catch((error) => ({ reason: explainLaunchError(around.spec, error), clean: false }));
    this.pid = this.#launched?.child.pid ?? null;
    if (this.pid) around.guardian.watch(this.pid, around.spec.signal);
    this.exited = ending.then(({ reason, clean }) => {
      const livedMs = performance.now() - this.#born;
      const crashed = !this.leaving && !(clean && livedMs >= startingMs);
      this.exit = { reason: cleanName(reason), livedMs, crashed };
      return this.exit;
    });
    this.gone = this.exited.then(() => this.#sweep());
  }

  /** It has been asked to stop, or has gone. */
  get leaving(): boolean {
    return this.#phase !== 'working';
  }

  /** Sends the stop signal: between jobs, where an idle pattern tells and the worker is not known to drain. */
  stop(): void {
    if (this.leaving || !this.pid) return;
    const { matcher, spec } = this.around;
    this.#judge(processTable());
    this.#phase = 'leaving';
    this.#armKill();
    if (this.exit) return;
    // One that never became ready has no job, and may never print its idle line.
    if (this.#onStop === 'idle' && (this.#output.ready || !matcher.has('ready'))) {
      this.#idleStop = new IdleStop(this.pid, this.#launched?.pipes ?? null, this.#output, spec.signal);
      if (this.#output.idle) void this.#idleStop.attempt();
    } else {
      sendSignal(this.pid, spec.signal);
      sendSignal(-this.pid, 'CONT');
    }
    this.around.tell(this.pid, levels.notice, `stopping: ${this.#drainNote()}`);
  }

  kill(): void {
    if (!this.pid || this.#phase === 'gone') return;
    this.#phase = 'leaving';
    this.around.tell(this.pid, levels.warning, 'killing it, as asked');
    sendSignal(-this.pid, 'KILL');
  }

  measure(table: ProcessTable, usage: ProcessUsage | undefined): void {
    this.#cpuPercents = this.#cpuPercents.concat(usage?.cpuPercent ?? []).slice(-cpuBeats);
    const cpuSum = sumKnown(this.#cpuPercents);
    this.#usage = usage && { ...usage, cpuPercent: cpuSum && cpuSum / this.#cpuPercents.length };
    this.#figures = this.#output.measure();
    if (!this.pid || this.exit) return;
    this.#suspended = table.stat(this.pid)?.suspended ?? false;
    this.#judge(table);
  }

  status(surplus: boolean): WorkerStatus {
    const { id, pid, exit } = this;
    if (exit && (this.#phase === 'gone' || !this.leaving)) {
      return { id, pid: null, startedAt: null, surplus, state: 'failed', reason: exit.reason };
    }
    const { state, reason } = this.#condition();
    const [startedAt, onStop] = [this.#startedAt, this.#onStop];
    return { id, pid, startedAt, onStop, surplus, state, reason, ...this.#figures, ...this.#usage };
  }

  #condition(): Pick<WorkerStatus, 'state' | 'reason'> {
    if (this.leaving) return { state: 'draining', reason: this.#drainNote() };
    if (this.#suspended) return { state: 'stuck', reason: 'its process is suspended' };
    if (this.around.matcher.has('ready')) {
      if (!this.#output.ready) return { state: 'starting', reason: 'it has not printed its ready line' };
    } else if (performance.now() - this.#born < startingMs) return { state: 'starting' };
    const silentMs = this.#output.reports.silentMs ?? 0;
    if (silentMs < stuckAfterMs) return { state: 'running' };
    return { state: 'stuck', reason: `it has not reported for ${formatDuration(silentMs)}` };
  }

  #drainNote(): string {
    const { signal } = this.around.spec;
    if (this.exit) return 'waiting for processes that it started';
    if (this.#idleStop?.signalled === false) return `waiting for its idle line before sending ${signal}`;
    return this.#onStop === 'ignores' ? `it ignores ${signal}, and stays until it is killed` : `sent ${signal}`;
  }

  #judge(table: ProcessTable): void {
    const { matcher, spec } = this.around;
    const kind = this.#output.reports.drains
      ? 'handles'
      : judgeStop(table, this.pid ?? 0, this.#usage?.childPids ?? [], spec.signal);
    this.#onStop = matcher.has('idle') && (kind === 'dies' || kind === 'unknown') ? 'idle' : kind;
  }

  #armKill(): void {
    const { killAfter } = this.around.spec;
    if (killAfter !== undefined) this.#killTimer ??= setTimeout(() => this.kill(), killAfter * 1000);
  }

  #take(stream: StreamName, piece: Buffer | null): void {
    const found = this.#output.take(stream, piece);
    if (found & marks.idle && !this.exit) void this.#idleStop?.attempt();
    if (found & marks.ready) this.around.changed();
  }

  async #follow(launched: Launched): Promise<{ reason: string; clean: boolean }> {
    const drained = new AbortController();
    let open = 2;
    for (const stream of ['stdout', 'stderr'] as const) {
      // A daemon that it started may keep these open for ever.
      const socket = launched[stream].unref();
      socket
        .on('data', (piece) => {
          this.#take(stream, piece);
          if (piece.length < floodBytes) return;
          socket.pause();
          setImmediate(() => socket.resume());
        })
        .on('error', () => {})
        .on('close', () => {
          this.#take(stream, null);
          if (--open === 0) drained.abort();
        });
    }
    const [code, signal] = await once(launched.child, 'exit');
    await sleep(200, drained.signal);
    const words = code ? this.#output.lastWords : null;
    return { reason: signal ? `ended by ${signal}` : `exit ${code}${words ? `: ${words}` : ''}`, clean: code === 0 };
  }

  /** Passes the stop signal down to what outlives its parent, such as the program behind a wrapper script. */
  async #sweep(): Promise<void> {
    const { pid } = this;
    const told = new Set<number>();
    for (let members = pid ? groupMembers(pid) : []; pid && members.length > 0; members = groupMembers(pid)) {
      this.#phase = 'leaving';
      this.#armKill();
      for (const member of this.#idleStop?.signalled ? [] : members) {
        if (told.has(member.pid) || members.some((other) => other.pid === member.parent)) continue;
        told.add(member.pid);
        sendSignal(member.pid, this.around.spec.signal);
      }
      await sleep(250);
    }
    clearTimeout(this.#killTimer);
    this.#phase = 'gone';
    if (pid) this.around.guardian.forget(pid);
  }
}
