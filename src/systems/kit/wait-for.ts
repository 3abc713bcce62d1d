import { pause } from '../../time.ts';

export type WaitOptions = {
  /** Without it, only `signal` ends the wait. */
  readonly timeoutMs?: number;
  readonly everyMs?: number;
  readonly signal?: AbortSignal;
};

/**
 * Waits for the effect of a write: looks until `look` gives something. Gives undefined when time is up, after one
 * last look, and throws the signal's reason once that aborts.
 */
export async function waitFor<T>(
  look: () => Promise<T | false | null | undefined> | T | false | null | undefined,
  { timeoutMs = Number.POSITIVE_INFINITY, everyMs = 100, signal }: WaitOptions,
): Promise<T | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const isLastLook = performance.now() >= deadline;
    const seen = await look();
    if (seen !== false && seen !== null && seen !== undefined) return seen;
    if (isLastLook) return undefined;
    await pause(everyMs, signal);
  }
}
