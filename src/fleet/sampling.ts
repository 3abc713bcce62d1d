import type { Observation } from '../model/observation.ts';
import { isPending, type Pending } from '../model/pending.ts';
import { sleep } from '../time.ts';
import type { WholeFleet } from './fleet.ts';
import type { Origin } from './snapshot.ts';
import type { SourceWatcher } from './watcher.ts';

export type SampleOptions = {
  /** As the user gave it. */
  readonly windowSec?: number;
  /** Also wait until each worker's state is confirmed. */
  readonly confirmed?: boolean;
  /** The systems whose figures are waited for, if not all. */
  readonly only?: (fleet: WholeFleet) => readonly Origin[] | undefined;
};

const defaultWindowMs = 2000;
const longestSearchMs = 120_000;
const confirmMs = 10_000;
const lookEveryMs = 200;
/** Where --interval says that the server is metered. */
const slowLookEveryMs = 1000;

/** For those who look once: waits for the first answer, and then until the source has looked everywhere. */
export async function awaitWholeAnswer(watcher: SourceWatcher, isEnough: () => boolean): Promise<void> {
  const deadline = performance.now() + longestSearchMs;
  do await watcher.refresh();
  while (watcher.connection && isPending(watcher, 'search') && !isEnough() && performance.now() < deadline);
}

/** For those who look once: waits until the source has given the figures that need more than one answer. */
export async function awaitFigures(
  watcher: SourceWatcher,
  { windowSec, confirmed }: SampleOptions,
  origins?: readonly Origin[],
): Promise<void> {
  const windowMs = windowSec === undefined ? undefined : windowSec * 1000;
  const elapsedMs = (): number => Date.now() - watcher.connectedAt;
  const countMs = windowMs ?? defaultWindowMs;
  watcher.averageOver(countMs);
  const isCounting = (entry: Pending): boolean =>
    entry.kind === 'rates' && entry.timeoutMs === undefined && countMs >= (entry.windowMs ?? 1);
  const isWanted = ({ system }: Observation): boolean =>
    origins?.some(({ source, observation }) => source === watcher.name && observation.system.id === system.id) ?? true;
  const pending = (): Pending[] =>
    watcher.observations.filter(isWanted).flatMap((observation) => observation.pending ?? []);
  if (pending().some(isCounting)) {
    await sleep(countMs - elapsedMs());
    if (watcher.connection) await watcher.refresh();
  }
  const isAwaited = (entry: Pending): boolean =>
    entry.kind === 'rates'
      ? entry.timeoutMs !== undefined && elapsedMs() < (windowMs ?? entry.timeoutMs)
      : entry.kind === 'workers' && elapsedMs() < (confirmed ? (entry.timeoutMs ?? confirmMs) : (windowMs ?? 0));
  while (watcher.connection && pending().some(isAwaited)) {
    await sleep(watcher.intervalMs > 0 ? slowLookEveryMs : lookEveryMs);
    if (watcher.connection) await watcher.refresh();
  }
}
