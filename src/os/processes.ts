import { getOrAdd } from '../collections.ts';
import { type ProcessStat, type ProcessTable, processTable } from './process-table.ts';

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
  /** Resident memory. */
  readonly memoryBytes: number;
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
    reaped += stat.reapedCpuMs - (same?.reapedCpuMs ?? 0);
  }
  for (const stat of before.values()) {
    if (after.get(stat.pid)?.birth === stat.birth) continue;
    // Where the system keeps no separate count for collected children, their time is in the parent's own.
    if (stat.signals) reaped -= stat.cpuMs + stat.reapedCpuMs;
    else own -= stat.cpuMs;
  }
  return Math.max(0, own) + Math.max(0, reaped);
}

/** Measures CPU and memory of process trees. Call `sample` every second or two. */
export class ProcessSampler {
  /** Every process on the machine. Each is read once, when it first appears. */
  #parents = new Map<number, number>();
  #readings = new Map<number, Reading>();

  constructor(private readonly openTable: () => ProcessTable = processTable) {}

  /** A pid with no process is left out. */
  sample(pids: Iterable<number>): Map<number, ProcessUsage> {
    const roots = [...pids];
    const usage = new Map<number, ProcessUsage>();
    const previous = this.#readings;
    this.#readings = new Map();
    if (roots.length === 0) return usage;
    const table = this.openTable();
    const children = this.#children(table);
    for (const pid of roots) {
      const tree = this.#readTree(table, children, pid);
      const root = tree.get(pid);
      if (!root || root.zombie) continue;
      const at = performance.now();
      const last = previous.get(pid);
      let reading: Reading = { at, tree, cpuPercent: null };
      if (last?.tree.get(pid)?.birth === root.birth) {
        const spanMs = at - last.at;
        reading =
          spanMs < shortestSpanMs ? last : { at, tree, cpuPercent: (cpuMsBetween(last.tree, tree) * 100) / spanMs };
      }
      this.#readings.set(pid, reading);
      const members = [...tree.values()];
      usage.set(pid, {
        cpuPercent: reading.cpuPercent,
        memoryBytes: members.reduce((sum, stat) => sum + stat.memoryBytes, 0),
        childPids: members.filter((stat) => stat !== root && !stat.zombie).map((stat) => stat.pid),
      });
    }
    return usage;
  }

  #children(table: ProcessTable): Map<number, number[]> {
    const parents = new Map<number, number>();
    const children = new Map<number, number[]>();
    for (const pid of table.pids()) {
      const known = this.#parents.get(pid);
      // A process whose parent has gone was given another.
      const parent = known === 0 || parents.has(known ?? -1) ? known : table.stat(pid)?.parent;
      if (parent === undefined) continue;
      parents.set(pid, parent);
      getOrAdd(children, parent, () => []).push(pid);
    }
    this.#parents = parents;
    return children;
  }

  /** Parents are read first, and again when a child turns out to have gone, so its time is in exactly one place. */
  #readTree(table: ProcessTable, children: Map<number, number[]>, root: number): Tree {
    const tree = new Map<number, ProcessStat>();
    const visit = (pid: number, parent: number | null): boolean => {
      const stat = table.stat(pid);
      if (!stat || (parent !== null && stat.parent !== parent) || tree.has(pid)) return false;
      tree.set(pid, stat);
      const gone = (children.get(pid) ?? []).filter((child) => !visit(child, pid));
      if (gone.length > 0) tree.set(pid, table.stat(pid) ?? stat);
      return true;
    };
    visit(root, null);
    return tree;
  }
}
