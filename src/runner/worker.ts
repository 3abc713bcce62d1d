import { once } from 'node:events';
import { sumKnown } from '../collections.ts';
import { type LogEntry, levels } from '../model/log-entry.ts';
import type { WorkerExit } from '../model/observation.ts';
import { marks, type OutputMatcher } from '../process/output/patterns.ts';
import { ProcessList } from '../process/process-list.ts';
import type { ProcessTable } from '../process/process-table.ts';
import type { ProcessUsage } from '../process/processes.ts';
import { sendSignal } from '../process/signals.ts';
import { classifyExit } from '../process/stop/exit.ts';
import type { JobFigures, WorkerStatus } from '../protocols/pool/protocol.ts';
import { cleanName } from '../text/clean.ts';
import { formatDuration } from '../text/format.ts';
import { sleep } from '../time.ts';
import type { Guardian } from './guardian.ts';
import { explainLaunchError, type Launched, launch, readStreams } from './launch.ts';
import type { ServiceSpec } from './spec.ts';
import { type ServiceEvidence, StopCheck } from './stop-check.ts';
import { type OutputSink, type StreamName, WorkerOutput } from './worker-output.ts';
import { WorkerStop } from './worker-stop.ts';

/** What the workers of one service need from their pool. */
export type WorkerContext = Pick<OutputSink, 'redact' | 'lines'> & {
  readonly spec: ServiceSpec;
  readonly matcher: OutputMatcher;
  readonly pool: string;
  readonly guardian: Guardian;
  readonly evidence: ServiceEvidence;
  entry(pid: number | null, level: number, message: string, time: number, job?: LogEntry['job']): void;
  /** Logs what the pool itself did or saw. */
  tell(pid: number | null, level: number, message: string): void;
  /** The status is out of date. */
  changed(): void;
};

type Ending = Pick<WorkerExit, 'how' | 'reason' | 'heldJobs'>;

export type Exit = Ending & {
  readonly asked: boolean;
  readonly livedMs: number;
  /** It was not asked to go, and did not end a working life with exit code 0. */
  readonly crashed: boolean;
};

/** With no ready pattern, a worker counts as started once it has lived this long. */
const startingMs = 1000;
/** A worker that was signalled while it booted, and is still there after this, may be signalled again. */
const repeatAfterMs = 5000;
const stuckAfterMs = 30_000;
/** CPU time comes in steps of 10 ms, so a light worker shows only over several beats. */
const cpuBeats = 5;

/** One process of a service, and all that it starts. */
export class Worker {
  readonly pid: number | null;
  /** Set once its first process has ended; if it was asked to stop, once all have. */
  exit: Exit | null = null;
  readonly exited: Promise<Exit>;
  /** Resolves when none of its processes is left. */
  readonly gone: Promise<void>;

  readonly #startedAt = Date.now();
  readonly #born = performance.now();
  readonly #output: WorkerOutput;
  #phase: 'working' | 'leaving' | 'gone' = 'working';
  #check: StopCheck | undefined;
  #stop: WorkerStop | undefined;
  /** When it was asked to stop, if it was still booting then. */
  #askedInBootAt: number | null = null;
  #toldGuardian = '';
  #usage: ProcessUsage | undefined;
  #cpuPercents: number[] = [];
  #figures: JobFigures = {};
  #suspended = false;
  #hasWorked = false;
  #killTimer: NodeJS.Timeout | undefined;

  constructor(
    readonly id: string,
    private readonly context: WorkerContext,
  ) {
    const { matcher, spec, redact, lines } = context;
    const entry: OutputSink['entry'] = (...parts) => context.entry(this.pid, ...parts);
    this.#output = new WorkerOutput(matcher, { redact, lines, entry }, spec.retriesSilently);
    let launched: Launched | undefined;
    const ending = new Promise<Ending>((resolve, reject) => {
      launched = launch(context.spec, context.pool);
      if (launched.child.on('error', reject).pid) resolve(this.#follow(launched));
    }).catch((error): Ending => ({ how: 'error', reason: explainLaunchError(context.spec, error) }));
    this.pid = launched?.child.pid ?? null;
    if (this.pid)
      this.#check = new StopCheck(this.pid, context.spec, launched?.pipes ?? null, this.#output, context.evidence);
    this.#tellGuardian();
    this.exited = ending.then(({ how, reason, heldJobs }) => {
      const livedMs = performance.now() - this.#born;
      const asked = this.leaving;
      const isTooSoon = !asked && how !== 'signal' && livedMs < startingMs && !this.#hasWorked;
      const crashed = isTooSoon || (!asked && (how === 'error' || how === 'signal'));
      this.exit = { how: isTooSoon ? 'error' : how, reason: cleanName(reason), heldJobs, asked, livedMs, crashed };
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
    const { matcher } = this.context;
    if (this.leaving && this.#askedInBootAt !== null && performance.now() - this.#askedInBootAt > repeatAfterMs) {
      // It held no job when it was first asked. If it had heeded that, it would hold none now.
      this.#askedInBootAt = null;
      this.#stop?.repeat();
    }
    if (this.leaving || !this.pid) return;
    if (this.#condition().state === 'starting' && !this.#check?.hasBooted) this.#askedInBootAt = performance.now();
    this.#phase = 'leaving';
    this.#armKill();
    if (this.exit) return;
    this.#checkNow();
    // One that never became ready has no job, and may never print its idle line.
    this.#beginStop(this.#output.ready || !matcher.has('ready'));
    this.context.tell(this.pid, levels.notice, `stopping: ${this.#drainNote()}`);
  }

  kill(): void {
    if (!this.pid || this.#phase === 'gone') return;
    this.#phase = 'leaving';
    this.context.tell(this.pid, levels.warning, 'killing it, as asked');
    this.#beginStop(false)?.kill();
  }

  /** `table` is null when this machine's processes could not be read. */
  measure(table: ProcessTable | null, usage: ProcessUsage | undefined): void {
    this.#cpuPercents = usage ? this.#cpuPercents.concat(usage.cpuPercent ?? []).slice(-cpuBeats) : [];
    const cpuSum = sumKnown(this.#cpuPercents);
    this.#usage = usage && { ...usage, cpuPercent: cpuSum && cpuSum / this.#cpuPercents.length };
    const figures = this.#output.measure();
    // Until a pattern has matched, zero may only mean that it is wrong, or that the output goes elsewhere.
    this.#figures = this.context.evidence.hasMatched ? figures : this.#output.reports.figures();
    if (!this.pid || !table || this.leaving || this.exit) return;
    if (this.#check?.update(table, usage?.childPids ?? [])) this.#tellGuardian();
    const pids = [this.pid, ...(this.#check?.plan?.holders ?? []).map(({ stat }) => stat.pid)];
    this.#suspended = pids.some((pid) => table.stat(pid)?.suspended);
  }

  status(surplus: boolean): WorkerStatus {
    const { id, pid, exit } = this;
    if (exit && (this.#phase === 'gone' || !this.leaving)) {
      return { id, pid: null, startedAt: null, surplus, state: 'failed', reason: exit.reason };
    }
    const { state, reason } = this.#condition();
    const startedAt = this.#startedAt;
    return { id, pid, startedAt, surplus, state, reason, ...this.#check?.status, ...this.#figures, ...this.#usage };
  }

  #condition(): Pick<WorkerStatus, 'state' | 'reason'> {
    if (this.leaving) return { state: 'draining', reason: this.#drainNote() };
    if (this.#suspended) return { state: 'stuck', reason: 'its process is suspended' };
    if (this.context.matcher.has('ready')) {
      if (!this.#output.ready) return { state: 'starting', reason: 'it has not printed its ready line' };
    } else if (performance.now() - this.#born < startingMs) return { state: 'starting' };
    const silentMs = this.#output.reports.silentMs ?? 0;
    if (silentMs < stuckAfterMs) return { state: 'running' };
    return { state: 'stuck', reason: `it has not reported for ${formatDuration(silentMs)}` };
  }

  #drainNote(): string {
    const { signal = this.context.spec.signal, onStop } = this.#check?.status ?? {};
    if (this.exit) return 'waiting for processes that it started';
    if (this.#check?.idle && !this.#stop?.status) return `waiting for its next idle line before sending ${signal}`;
    const members = this.#stop?.tree.progress.members ?? [];
    if (members.some((member) => member.signalled)) return `sent ${signal}`;
    if (members.some((member) => member.quieted)) return `quieted; it gets ${signal} once its jobs have finished`;
    const effect = this.#stop?.status?.holders[0]?.effect ?? onStop;
    return effect === 'ignores' ? `it ignores ${signal}, and gets it as soon as it no longer does` : `sent ${signal}`;
  }

  /** The last beat's check may be from before it had set its handler. */
  #checkNow(): void {
    if (this.context.spec.idle === undefined) return;
    try {
      const processes = new ProcessList();
      this.#check?.update(
        processes.table,
        processes.descendantsOf(this.pid ?? 0).map(({ pid }) => pid),
      );
    } catch {
      // Then that check has to do.
    }
  }

  #beginStop(mayWaitForIdle: boolean): WorkerStop | undefined {
    if (!this.pid || !this.#check) return undefined;
    const { options, idle, plan } = this.#check;
    const onStep = (): void => {
      if (this.#stop?.status?.left.length) this.#phase = 'leaving';
      this.#tellGuardian();
    };
    this.#stop ??= new WorkerStop(this.pid, {
      stop: options,
      idle: mayWaitForIdle ? idle : undefined,
      holders: plan?.holders,
      onStep,
    });
    return this.#stop;
  }

  #tellGuardian(): void {
    const { pid } = this;
    const { signal, killAfter, idle: pattern } = this.context.spec;
    const writer = this.#check?.idle?.writer;
    const progress = this.#stop?.status ? this.#stop.tree.progress : undefined;
    const news = JSON.stringify([writer, progress?.members]);
    if (!pid || news === this.#toldGuardian) return;
    this.#toldGuardian = news;
    const idle = writer && pattern !== undefined ? { pattern, writer } : undefined;
    this.context.guardian.watch({ pid, signal, killAfter, idle, progress });
  }

  #armKill(): void {
    const { killAfter } = this.context.spec;
    if (killAfter !== undefined) this.#killTimer ??= setTimeout(() => this.kill(), killAfter * 1000);
  }

  #take(stream: StreamName, piece: Buffer | null): void {
    const found = this.#output.take(stream, piece);
    if (found & marks.ok) this.#hasWorked = true;
    if (found && this.#check) this.#check.hasBooted = true;
    if (found & ~marks.ready) this.context.evidence.hasMatched = true;
    if (found & marks.ready) this.context.changed();
  }

  async #follow(launched: Launched): Promise<Ending> {
    const closed = readStreams(launched, (stream, piece) => this.#take(stream, piece));
    const [code, signal] = await once(launched.child, 'exit');
    // A child may still be finishing the job.
    this.#stop?.skipIdleWait();
    await this.#stop?.done;
    await sleep(200, closed);
    return this.#explain(classifyExit({ code, signal }, this.#check?.plan));
  }

  #explain({ how, reason }: Ending): Ending {
    const { ok, start, idle } = this.context.spec;
    const words = how === 'error' || how === 'unknown' ? this.#output.lastWords : null;
    // Where only the idle line ends a job, a worker that drains leaves without printing it.
    const printsEnds = ok !== undefined && ok !== start && idle === undefined;
    const isKnown = how === 'signal' || printsEnds || this.#output.reports.silentMs !== null;
    const heldJobs = isKnown ? (this.#output.measure().busy ?? undefined) : undefined;
    // Its wrapper hides the code, but it left in mid-job, or with a complaint and no job done.
    if (how === 'unknown' && !this.leaving && (heldJobs || (words && ok !== undefined && !this.#hasWorked))) {
      return { how: 'error', reason: `it failed behind its wrapper${words ? `: ${words}` : ''}`, heldJobs };
    }
    return { how, reason: words ? `${reason}: ${words}` : reason, heldJobs };
  }

  /** Stops what outlives the first process, such as the program behind a wrapper script. */
  async #sweep(): Promise<void> {
    const hasLeftovers = this.pid && sendSignal(-this.pid, 0) !== 'gone';
    if (hasLeftovers && !this.exit?.crashed) this.#phase = 'leaving';
    const stop = hasLeftovers ? this.#beginStop(false) : this.#stop;
    this.#armKill();
    await stop?.done;
    clearTimeout(this.#killTimer);
    this.#phase = 'gone';
    if (this.pid) this.context.guardian.forget(this.pid);
  }
}
