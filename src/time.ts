import { SourceError } from './errors.ts';

/** Resolves after `ms`, or at once when `signal` aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = setTimeout(wake, Math.max(0, ms));
    signal?.addEventListener('abort', wake);
  });
}

/**
 * Runs `work` for at most `ms`, counted anew whenever `progress` has changed. When time is up or `cancel` aborts,
 * its signal aborts and nobody waits for it.
 */
export function withDeadline<T>(
  ms: number,
  work: (signal: AbortSignal) => Promise<T>,
  cancel?: AbortSignal,
  progress?: () => number | undefined,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const controller = new AbortController();
    const release = (): void => {
      clearTimeout(timer);
      clearInterval(progressTimer);
      cancel?.removeEventListener('abort', onCancel);
    };
    const giveUp = (reason: unknown): void => {
      release();
      reject(reason);
      controller.abort(reason);
    };
    const onCancel = (): void => giveUp(cancel?.reason);
    const timer = setTimeout(() => giveUp(new SourceError(`no answer within ${Math.round(ms / 1000)} s`)), ms);
    let last = progress?.();
    const noteProgress = (): void => {
      const present = progress?.();
      if (present !== last) timer.refresh();
      last = present;
    };
    const progressTimer = progress && setInterval(noteProgress, ms / 8);
    if (cancel?.aborted) return onCancel();
    cancel?.addEventListener('abort', onCancel);
    (async () => work(controller.signal))().then(resolve, reject).finally(release);
  });
}

/** Waits between two looks of an action, and throws the signal's reason once that is called off. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await sleep(ms, signal);
  signal?.throwIfAborted();
}
