import { groupBy } from '../collections.ts';
import { type ProcessStat, type ProcessTable, processTable } from './process-table.ts';

/** This machine's living processes at about one moment, listed on first use. Share one among many workers. */
export class ProcessList {
  #table: ProcessTable | undefined;
  #all: readonly ProcessStat[] | undefined;
  #byParent: ReadonlyMap<number, readonly ProcessStat[]> | undefined;
  #byGroup: ReadonlyMap<number, readonly ProcessStat[]> | undefined;

  constructor(private readonly openTable: () => ProcessTable = processTable) {}

  get table(): ProcessTable {
    this.#table ??= this.openTable();
    return this.#table;
  }

  /** Null once it has exited. */
  find(pid: number): ProcessStat | null {
    const stat = this.table.stat(pid);
    return stat?.zombie === false ? stat : null;
  }

  childrenOf(pid: number): readonly ProcessStat[] {
    this.#byParent ??= groupBy(this.#list(), (stat) => stat.parent);
    return this.#byParent.get(pid) ?? [];
  }

  descendantsOf(pid: number): ProcessStat[] {
    return this.childrenOf(pid).flatMap((child) => [child, ...this.descendantsOf(child.pid)]);
  }

  inGroup(group: number): readonly ProcessStat[] {
    this.#byGroup ??= groupBy(this.#list(), (stat) => stat.group);
    return this.#byGroup.get(group) ?? [];
  }

  #list(): readonly ProcessStat[] {
    this.#all ??= this.table.pids().flatMap((pid) => this.find(pid) ?? []);
    return this.#all;
  }
}
