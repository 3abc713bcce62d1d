import { isRefusal, type Refusal } from '../model/write.ts';
import { ProcessList } from '../process/process-list.ts';
import type { ProcessTable } from '../process/process-table.ts';
import { signalName } from '../process/signals.ts';
import { planStop, type StopOptions, type StopPlan } from '../process/stop/plan.ts';
import type { WorkerStatus } from '../protocols/pool/protocol.ts';
import { IdleStop } from './idle-stop.ts';
import type { Pipes } from './pipes.ts';
import type { ServiceSpec } from './spec.ts';
import type { WorkerOutput } from './worker-output.ts';
import { stopOptions } from './worker-stop.ts';

/** A plan is made anew this often even if no process or signal mask has changed, as a process's title may have. */
const planLifeMs = 60_000;

/** Without a job line to tell, a worker counts as booting for this long. */
const bootMs = 10_000;

/** What the workers of one service have shown. */
export type ServiceEvidence = { handlesSignal: boolean; hasMatched: boolean };

/** Keeps track of what stopping one worker would do. */
export class StopCheck {
  readonly options: StopOptions;
  plan: StopPlan | undefined;
  status: Pick<WorkerStatus, 'onStop' | 'signal' | 'stopRefusal'>;
  /** It has printed a line about a job, so it has booted. */
  hasBooted = false;
  /** Set where the worker is to get its signal between jobs. */
  idle: IdleStop | undefined;
  readonly #born = performance.now();
  #pids: readonly number[] = [];
  #seen = { state: '', at: 0 };

  constructor(
    private readonly pid: number,
    private readonly spec: ServiceSpec,
    private readonly pipes: Pipes | null,
    private readonly output: WorkerOutput,
    private readonly service: ServiceEvidence,
  ) {
    this.status = { onStop: service.handlesSignal ? 'handles' : spec.drains ? 'declared' : 'unknown' };
    // A report from a process that does not show here, as from inside a container, speaks for whatever leads to it.
    const speaksFor = (reporter: number | null, pid: number): boolean =>
      reporter === pid || reporter === null || !this.#pids.includes(reporter);
    this.options = stopOptions(spec.signal, (pid) =>
      [...output.reports.draining].some((reporter) => speaksFor(reporter, pid)),
    );
  }

  /** Gives whether it has looked anew. */
  update(table: ProcessTable, childPids: readonly number[]): boolean {
    const { output } = this;
    const pids = [this.pid, ...childPids];
    this.hasBooted ||= performance.now() - this.#born > bootMs;
    let state = `${this.hasBooted} ${output.reports.draining.size} ${output.idleStream}`;
    for (const pid of pids) {
      const stat = table.stat(pid);
      state += ` ${pid} ${stat?.name} ${stat?.signals?.caught} ${stat?.signals?.ignored}`;
    }
    if (state === this.#seen.state && performance.now() - this.#seen.at < planLifeMs) return false;
    this.#seen = { state, at: performance.now() };
    this.#pids = pids;
    this.#judge(planStop(this.pid, this.options, new ProcessList(() => ({ ...table, pids: () => pids }))));
    return true;
  }

  #judge(plan: StopPlan | Refusal): void {
    const { spec } = this;
    if (isRefusal(plan)) {
      this.status = { onStop: 'unknown', stopRefusal: plan.refusal };
      return;
    }
    const [holder, other] = plan.holders;
    if (!holder) return;
    this.plan = plan;
    if (this.hasBooted || plan.effect === 'handles') this.service.handlesSignal = plan.effect === 'handles';
    // One that is still booting has not set its handler yet, and is judged by those that ran before it.
    const effect = this.service.handlesSignal ? 'handles' : plan.effect;
    const kind = effect === 'unknown' && spec.drains ? 'declared' : effect;
    const needsIdle = spec.idle !== undefined && (kind === 'dies' || kind === 'unknown');
    const writer = (holder.looping ?? holder.stat).pid;
    this.idle = needsIdle ? new IdleStop(writer, this.pid, this.pipes, this.output) : undefined;
    const signal = holder.effect === 'dies' ? spec.signal : signalName(holder.signal);
    this.status = {
      onStop: this.idle?.isExact && !other ? 'idle' : kind,
      signal: signal === spec.signal ? undefined : signal,
    };
  }
}
