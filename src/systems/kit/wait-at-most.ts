import { sleep } from '../../time.ts';

/** Waits for work that runs beside the polls. After `ms` the poll goes on, and so does the work. */
export async function waitAtMost(ms: number, work: Promise<unknown>): Promise<void> {
  const waited = new AbortController();
  await Promise.race([work, sleep(ms, waited.signal)]).finally(() => waited.abort());
}
