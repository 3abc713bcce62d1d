/** Something that a source does not know yet, and that later polls will tell. With nothing pending it is ready. */
export type Pending =
  /**
   * It has not looked everywhere, so there may be more systems, queues or jobs. `done` goes from 0 to 1.
   * `activity` is shown meanwhile: "reading the retry set".
   */
  | { readonly kind: 'search'; readonly done?: number; readonly activity?: string }
  /** Some workers have not been heard from, so their state may change. A check waits up to `timeoutMs` for them. */
  | { readonly kind: 'workers'; readonly timeoutMs?: number }
  /**
   * Some rates need another reading. Counters that are polled need a window of at least `windowMs`.
   * Workers that report at their own pace are waited for up to `timeoutMs`.
   */
  | { readonly kind: 'rates'; readonly windowMs?: number; readonly timeoutMs?: number };

type MayBePending = { readonly pending?: readonly Pending[] };

/** Leaves out the entries whose condition was false. */
export function pendingOf(...entries: readonly (Pending | false)[]): Pending[] {
  return entries.filter((entry) => entry !== false);
}

export function isPending({ pending }: MayBePending, kind: Pending['kind']): boolean {
  return pending?.some((entry) => entry.kind === kind) ?? false;
}
