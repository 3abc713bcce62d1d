import { unique } from '../collections.ts';
import type { Origin, WorkerRow } from '../fleet/snapshot.ts';
import { isRefusal, type Refusal } from '../model/write.ts';
import { canRestart, chooseMethod } from '../operations/restart/method.ts';
import type { Session } from '../session.ts';
import { formatList } from '../text/format.ts';

/* Why a key is not offered for some workers. */

/** This runs for every frame, so a large service is judged by its first workers. */
const mostWorkersAsked = 20;

export function hasKeeper({ parts }: WorkerRow): boolean {
  return parts.some(({ origin }) => origin.observation.system.role === 'keeper');
}

/** "BullMQ cannot scale…", with the way to get it. */
export function systemsCannot(what: string, origins: readonly Origin[]): Refusal {
  const lost = origins.find(({ stale }) => stale);
  if (lost) return { refusal: `Cannot ${what}: ${lost.source} is not answering.` };
  const systems = formatList(unique(origins.map(({ observation }) => observation.system.name)));
  return {
    refusal: `Cannot ${what} through ${systems}. Add the source that runs the workers; d on the service says more.`,
  };
}

export function originsOf(workers: readonly WorkerRow[]): Origin[] {
  return workers.slice(0, mostWorkersAsked).flatMap(({ parts }) => parts.map(({ origin }) => origin));
}

/** Null when some of them may be restarted. A keeper's own objections are left to the preview, which reads more. */
export function restartRefusal(session: Session, workers: readonly WorkerRow[]): Refusal | null {
  if (workers.some((row) => hasKeeper(row) && canRestart(session, row))) return null;
  const running = workers.filter(({ state }) => state !== 'stopped').slice(0, mostWorkersAsked);
  const methods = running.map(({ parts }) => chooseMethod(session, parts));
  if (!methods.every(isRefusal)) return null;
  const origins = originsOf(running);
  if (origins.some(({ stale }) => stale)) return systemsCannot('restart', origins);
  return { refusal: `Cannot restart: ${methods[0]?.refusal ?? 'no worker is running'}.` };
}
