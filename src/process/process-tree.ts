import { getOrAdd } from '../collections.ts';
import type { ProcessStat, ProcessTable } from './process-table.ts';

/** Looking for one pid costs as much as listing this many. */
const probeCost = 2;
/** Listing all now and then drops those that have gone, and finds one whose pid was given out before it showed. */
const updatesPerListing = 30;

/** Who is whose child on this machine. A process is read when it appears, and again only if its parent has gone. */
export class ProcessTree {
  readonly #parents = new Map<number, number>();
  readonly #children = new Map<number, Set<number>>();
  #lastPid: number | null = null;
  #updates = 0;

  /** `known` are processes that the caller has just read. */
  update(table: ProcessTable, known: readonly ProcessStat[]): void {
    for (const stat of known) if (this.#parents.get(stat.pid) !== stat.parent) this.#place(stat.pid, stat);
    const [from, to] = [this.#lastPid, table.lastPid()];
    this.#lastPid = to;
    if (
      from !== null &&
      to !== null &&
      to >= from &&
      (to - from) * probeCost <= this.#parents.size &&
      ++this.#updates < updatesPerListing
    ) {
      for (let pid = from + 1; pid <= to; pid++) this.#place(pid, table.has(pid) ? table.stat(pid) : null);
      return;
    }
    this.#updates = 0;
    const pids = new Set(table.pids());
    for (const pid of this.#parents.keys()) if (!pids.has(pid)) this.#place(pid, null);
    for (const pid of pids) {
      const parent = this.#parents.get(pid);
      if (parent !== 0 && !pids.has(parent ?? -1)) this.#place(pid, table.stat(pid));
    }
  }

  childrenOf(pid: number): number[] {
    return [...(this.#children.get(pid) ?? [])];
  }

  /** For a process that is not where it was. If it has gone, its children were given another parent. */
  reread(table: ProcessTable, pid: number): void {
    for (const moved of [pid, ...this.childrenOf(pid)]) this.#place(moved, table.stat(moved));
  }

  #place(pid: number, stat: ProcessStat | null): void {
    const before = this.#parents.get(pid) ?? -1;
    const siblings = this.#children.get(before);
    if (siblings?.delete(pid) && siblings.size === 0) this.#children.delete(before);
    if (!stat) return void this.#parents.delete(pid);
    this.#parents.set(pid, stat.parent);
    getOrAdd(this.#children, stat.parent, () => new Set()).add(pid);
  }
}
