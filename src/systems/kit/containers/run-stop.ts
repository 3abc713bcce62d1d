import { constants } from 'node:os';
import { HivetopError } from '../../../errors.ts';
import type { ProcessStat } from '../../../model/process.ts';
import { isRefusal } from '../../../model/write.ts';
import { ProcessList } from '../../../process/process-list.ts';
import { ShellProcesses } from '../../../process/remote/processes.ts';
import { catches, signalName } from '../../../process/signals.ts';
import { TreeStop } from '../../../process/stop/tree-stop.ts';
import type { Container, Runtime, StopPurpose } from './runtime.ts';
import { assessInside, type ContainerStop, type StopWay, stopOptions } from './stop-plan.ts';

const { SIGCONT, SIGTSTP } = constants.signals;

export async function readProcesses(
  runtime: Runtime,
  container: Container,
  signal?: AbortSignal,
): Promise<ProcessList> {
  const table = await new ShellProcesses((script) => runtime.runScript(container, script, signal)).readContainer();
  return new ProcessList(() => table);
}

/**
 * A restarted container gives out the same pids again, so the process's start is checked. With `once`, a folder in
 * the container's memory keeps any other hivetop from sending a second signal.
 */
function signalScript({ pid, birth }: ProcessStat, signal: number, once: boolean): string {
  const mark = `/dev/shm/.hivetop-stop-${pid}-${birth}`;
  return [
    `read -r stat </proc/${pid}/stat && set -- \${stat##*) } && [ "\${20}" = ${birth} ] || exit 0`,
    once ? `mkdir ${mark} 2>/dev/null || [ ! -d ${mark} ] || exit 0` : '',
    `kill -${signalName(signal)} ${pid}; exit 0`,
  ].join('\n');
}

/** Stops one run of a container whose processes can be seen. */
export class RunStop {
  /** Something has been sent, so it no longer takes work. */
  hasBegun = false;
  #tree: TreeStop | undefined;
  #way: StopWay;
  #needsForce = false;
  #birth: number | undefined;
  #hasAskedKeeper = false;
  /** One that could not be sent is tried again at the next step. */
  readonly #due: { readonly stat: ProcessStat; readonly signal: number }[] = [];

  /** `expected` is what the preview said. */
  constructor(
    readonly container: Container,
    private readonly expected: ContainerStop,
    private readonly purpose: StopPurpose,
  ) {
    this.#way = expected.way;
  }

  /** Sends what is due. Gives true once nothing more will be. */
  async step(runtime: Runtime, processes: ProcessList): Promise<boolean> {
    const birth = processes.find(1)?.birth;
    this.#birth ??= birth;
    if (birth !== this.#birth) return true;
    this.#tree ??= this.#begin(processes);
    this.#tree?.step(processes, (pid, signal) => {
      const stat = processes.find(pid);
      if (stat) this.#due.push({ stat, signal });
    });
    for (const { stat, signal } of [...this.#due]) {
      const isLast = await this.#send(runtime, stat, signal);
      this.hasBegun = true;
      this.#due.shift();
      if (isLast) return true;
    }
    return false;
  }

  /** Undefined while it is booting, and has not yet set the handler that the others have. */
  #begin(processes: ProcessList): TreeStop | undefined {
    const { container, expected } = this;
    const stop = assessInside(container, processes);
    if (isRefusal(stop)) throw new HivetopError(`${container.name}: ${stop.refusal}`);
    if (stop.drains === 'no' && expected.drains !== 'no') return undefined;
    if (stop.way === 'inside' && expected.way !== 'inside' && this.purpose === 'remove')
      throw new HivetopError(`${container.name} does not run as the other workers of ${container.service} do`);
    if (expected.way !== 'inside') this.#way = stop.way;
    this.#needsForce = stop.needsForce === true;
    return new TreeStop(1, stopOptions(container));
  }

  async #send(runtime: Runtime, stat: ProcessStat, signal: number): Promise<boolean> {
    const { container, purpose } = this;
    const stops = signal !== SIGTSTP && signal !== SIGCONT;
    // Either the user has accepted that it has no handler, or it is a wrapper that stays on after its worker.
    if (stops && stat.pid === 1 && (this.#needsForce || (this.hasBegun && !catches(stat, signal)))) {
      await runtime.forceStop(container, purpose);
      return true;
    }
    if (stops && this.#way !== 'inside' && !this.#hasAskedKeeper) {
      await runtime.requestStop(container, purpose);
      this.#hasAskedKeeper = true;
      if (this.#way === 'keeper') return true;
    }
    // The script may have ended with the container. If not, the next step sends it again.
    await runtime.runScript(container, signalScript(stat, signal, stops)).catch(() => this.#due.push({ stat, signal }));
    return false;
  }
}
