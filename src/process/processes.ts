import type { Bounds } from '../model/metrics.ts';
import { type ProcessStat, type ProcessTable, processTable } from './process-table.ts';
import { ProcessTree } from './process-tree.ts';

export type ProcessInfo = {
  /** Milliseconds since 1970. */
  readonly startedAt: number;
  /** Not cleaned, and it may hold secrets: for comparing, not for showing. */
  readonly command: string;
};

/** Null when no such process runs on this machine. */
export function readProcess(pid: number, table: ProcessTable = processTable()): ProcessInfo | null {
  const stat = table.stat(pid);
  return stat && !stat.zombie ? { startedAt: table.startedAt(stat), command: table.command(pid) } : null;
}

/** Of a process and all its descendants. */
export type ProcessUsage = {
  /** Since the sample before; 100 is one core. Null until there are two samples. */
  readonly cpuPercent: number | null;
  /** Resident memory. Pages that its processes share count once. */
  readonly memoryBytes: number;
  /** Given where the system does not show shared pages, or the time of children that have ended. */
  readonly bounds?: Pick<Bounds, 'cpuPercent' | 'memoryBytes'>;
  readonly childPids: readonly number[];
};

type Tree = ReadonlyMap<number, ProcessStat>;
type Reading = { readonly at: number; readonly tree: Tree; readonly cpuPercent: number | null };

/** CPU time comes in steps of 10 ms, so a shorter span would give a wild figure. */
const shortestSpanMs = 200;

/** A child that exits hands its whole time to its parent, so the part already counted is taken off. */
function cpuMsBetween(before: Tree, after: Tree): number {
  let own = 0;
  let reaped = 0;
  for (const stat of after.values()) {
    const earlier = before.get(stat.pid);
    const same = earlier?.birth === stat.birth ? earlier : undefined;
    own += stat.cpuMs - (same?.cpuMs ?? 0);
    reaped += (stat.reapedCpuMs ?? 0) - (same?.reapedCpuMs ?? 0);
  }
  for (const stat of before.values()) {
    if (after.get(stat.pid)?.birth !== stat.birth) reaped -= stat.cpuMs + (stat.reapedCpuMs ?? 0);
  }
  return Math.max(0, own) + Math.max(0, reaped);
}

/** What a tree's resident sizes add up to, and what they come to with shared pages counted once, if that is known. */
type Memory = { readonly at: number; readonly pids: string; readonly sum: number; readonly once: number | null };

/** Finding shared pages walks the page tables, so it is done anew only this often, or when the tree has changed. */
const sharedPagesMs = 10_000;

function measureMemory(tree: Tree, table: ProcessTable, at: number, last: Memory | undefined): Memory {
  const living = [...tree.values()].filter((stat) => !stat.zombie);
  const sum = living.reduce((bytes, stat) => bytes + stat.memoryBytes, 0);
  const pids = living.map(({ pid }) => pid).join();
  if (living.length === 1) return { at, pids, sum, once: sum };
  if (last?.pids === pids && at - last.at < sharedPagesMs && Math.abs(sum - last.sum) < sum / 50) return last;
  let once: number | null = 0;
  for (const { pid } of living) {
    const bytes = table.proportionalBytes(pid) ?? (table.stat(pid)?.zombie === false ? null : 0);
    once = once === null || bytes === null ? null : once + bytes;
  }
  // Libraries are shared with other programs too, but a wrapper must not make its worker seem smaller.
  return { at, pids, sum, once: once && living.reduce((most, stat) => Math.max(most, stat.memoryBytes), once) };
}

/** Measures CPU and memory of process trees. Call `sample` every second or two. */
export class ProcessSampler {
  readonly #all = new ProcessTree();
  #readings = new Map<number, Reading>();
  #memory = new Map<number, Memory>();

  constructor(private readonly openTable: () => ProcessTable = processTable) {}

  /** A pid with no process is left out. */
  sample(pids: Iterable<number>, opened?: ProcessTable): Map<number, ProcessUsage> {
    const wanted = [...pids];
    const usage = new Map<number, ProcessUsage>();
    const [previous, previousMemory] = [this.#readings, this.#memory];
    this.#readings = new Map();
    this.#memory = new Map();
    if (wanted.length === 0) return usage;
    const table = opened ?? this.openTable();
    const roots = wanted.map((pid) => table.stat(pid)).filter((stat) => stat?.zombie === false) as ProcessStat[];
    const at = table.readAt();
    this.#all.update(table, roots);
    for (const root of roots) {
      const { pid } = root;
      const tree = new Map<number, ProcessStat>();
      this.#addTo(tree, table, root);
      const last = previous.get(pid);
      let reading: Reading = { at, tree, cpuPercent: null };
      if (last?.tree.get(pid)?.birth === root.birth) {
        const spanMs = at - last.at;
        reading =
          spanMs < shortestSpanMs ? last : { at, tree, cpuPercent: (cpuMsBetween(last.tree, tree) * 100) / spanMs };
      }
      this.#readings.set(pid, reading);
      const memory = measureMemory(tree, table, at, previousMemory.get(pid));
      this.#memory.set(pid, memory);
      const childPids = [...tree.values()].flatMap((stat) => (stat.pid === pid || stat.zombie ? [] : stat.pid));
      const bounds: ProcessUsage['bounds'] =
        root.reapedCpuMs === null || memory.once === null
          ? {
              ...(root.reapedCpuMs === null && { cpuPercent: 'atLeast' }),
              ...(memory.once === null && { memoryBytes: 'atMost' }),
            }
          : undefined;
      usage.set(pid, { cpuPercent: reading.cpuPercent, memoryBytes: memory.once ?? memory.sum, bounds, childPids });
    }
    return usage;
  }

  /** Parents are read first, and again when a child turns out to have gone, so its time is in exactly one place. */
  #addTo(tree: Map<number, ProcessStat>, table: ProcessTable, stat: ProcessStat): void {
    tree.set(stat.pid, stat);
    let hasLostOne = false;
    for (const pid of this.#all.childrenOf(stat.pid)) {
      const child = table.stat(pid);
      if (child?.parent !== stat.pid) {
        hasLostOne = true;
        this.#all.reread(table, pid);
      } else if (!tree.has(pid)) this.#addTo(tree, table, child);
    }
    if (hasLostOne) tree.set(stat.pid, table.stat(stat.pid) ?? stat);
  }
}
