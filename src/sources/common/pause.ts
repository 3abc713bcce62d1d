import { sleep } from '../../time.ts';

/** Waits between two looks of an action, and throws the signal's reason once that is called off. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await sleep(ms, signal);
  signal?.throwIfAborted();
}
