import type { Settings } from '../config/settings.ts';
import { describeError, UsageError } from '../errors.ts';
import type { Origin } from '../fleet/snapshot.ts';
import type { Session } from '../session.ts';
import { type AuditEntry, appendAudit, auditPath } from './audit.ts';

/* What every write passes, whether a key or a command asked for it. */

/** What the user is shown before a write. */
export type Preview = {
  readonly title: string;
  /** The name to type on a protected context. */
  readonly subject: string;
  readonly lines: readonly { readonly label: string; readonly text: string }[];
  readonly warnings: readonly string[];
  /** Why it will not be done as asked. */
  readonly refusal: string | null;
  /** Work may be lost or go unserved, so `allowDowntime` is needed, or was. */
  readonly causesDowntime: boolean;
  /** What the user must say yes to, with `assumeDrains`, or has. Null where the workers are known to drain. */
  readonly drainQuestion?: string | null;
};

/** As much of an origin as a write needs. A restore may reach a system that has nothing to observe. */
export type SystemRef = Pick<Origin, 'key' | 'source' | 'stale'>;

export const readOnlyRefusal = 'this session is read-only';

/** All that stands against a write is said at once, so that one more try is enough. */
export function joinRefusals(...refusals: readonly (string | null)[]): string | null {
  return refusals.filter((text) => text !== null).join('. Also, ') || null;
}

export function staleRefusal({ source }: SystemRef): string {
  return `${source} is not answering, and nothing is done on old data`;
}

export function contextLine({ context }: Settings, sources: readonly string[]): Preview['lines'][number] {
  return { label: 'Context', text: context === null ? sources.join(', ') : `${context} (${sources.join(', ')})` };
}

export function admit({ settings }: Session, preview: Preview): void {
  const refusal = settings.readOnly ? readOnlyRefusal : preview.refusal;
  if (refusal !== null) throw new UsageError(refusal);
}

/** Notes a write among the events and in the audit file. Gives a notice if the file would not take it. */
export function record({ fleet, settings }: Session, entry: AuditEntry): string | null {
  const note = (text: string): void =>
    fleet.events.add({ time: Date.now(), kind: 'action', subject: entry.subject, text });
  note(`${entry.action} ${entry.outcome}: ${entry.detail}`);
  try {
    appendAudit(entry, settings.context);
    return null;
  } catch (error) {
    // A full disk must not stand between the user and an urgent restart.
    const notice = `not recorded in ${auditPath()}: ${describeError(error)}`;
    note(notice);
    return notice;
  }
}
