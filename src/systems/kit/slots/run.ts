/** One process in a slot, past or present. */
export type Run = { readonly address: string; readonly pid: number; readonly start: number };

type MayRun = Omit<Run, 'pid'> & { readonly pid: number | null };

/** A worker's id. Pids alone repeat when a container starts anew. */
export function runId({ address, pid, start }: MayRun): string {
  return `${address} ${pid} ${start}`;
}

export function parseRunId(id: string): MayRun {
  const [start, pid, ...address] = id.split(' ').reverse();
  return { address: address.reverse().join(' '), pid: Number(pid) || null, start: Number(start) };
}

export function runIn({ address, pid, start }: MayRun): Run | null {
  return pid === null ? null : { address, pid, start };
}
