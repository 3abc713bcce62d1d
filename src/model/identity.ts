/** A process, as any system would name it. With no pid: every process that sees this host name, as in a container. */
export type Identity = {
  readonly host: string;
  readonly pid: number | null;
  /** The container goes by its machine's name, and only their low pids tell its processes from the machine's own. */
  readonly sharesHostName?: true;
};

/** A host name as a slug, which is all that some systems keep of it: "My_Box.local" is "my-boxlocal". */
export function hostKey(host: string): string {
  return host
    .toLowerCase()
    .replace(/[^\w-]/g, '')
    .replace(/[_-]+/g, '-')
    .replace(/^-|-$/g, '');
}

export function processesOn(host: string | null, pids: readonly number[] | undefined): Identity[] | undefined {
  return host === null ? undefined : pids?.map((pid) => ({ host, pid }));
}
