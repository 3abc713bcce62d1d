/** A process, as any system would name it. With no pid: every process that sees this host name, as in a container. */
export type Identity = { readonly host: string; readonly pid: number | null };

export function processesOn(host: string | null, pids: readonly number[] | undefined): Identity[] | undefined {
  return host === null ? undefined : pids?.map((pid) => ({ host, pid }));
}
