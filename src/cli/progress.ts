import type { Session } from '../session.ts';
import { notify } from './output.ts';

const lookEveryMs = 250;
/** Each line stays, so they come ever more rarely. */
const firstGapMs = 2000;
const longestGapMs = 15_000;

/** Says on stderr how a long first search or read is getting on. */
export function showProgress(session: Session): void {
  let dueAt = 0;
  let gapMs = firstGapMs;
  const timer = setInterval(() => {
    if (performance.now() < dueAt) return;
    const busy = session.statuses().filter(({ progress }) => progress !== null);
    if (busy.length === 0) return;
    for (const { name, progress } of busy) notify(`${name}: ${progress}`);
    dueAt = performance.now() + gapMs;
    gapMs = Math.min(longestGapMs, gapMs * 1.5);
  }, lookEveryMs).unref();
  void session.answered().finally(() => clearInterval(timer));
}
