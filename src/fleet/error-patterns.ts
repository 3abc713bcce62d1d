import type { Finding, ServiceRow, Snapshot } from './snapshot.ts';

/** The commonest pattern among the errors that these services have logged of late. */
export type ErrorPatternOf = (services: readonly ServiceRow[]) => string | null;

/** Each takes a pass over the recent errors. */
const mostNamed = 20;

/** Adds to each finding about errors what most of them say. */
export function withErrorPatterns(snapshot: Snapshot, patternOf: ErrorPatternOf): Snapshot {
  let named = 0;
  const explain = (finding: Finding): Finding => {
    if (finding.kind !== 'errors' || finding.unknown || named++ >= mostNamed) return finding;
    const names = snapshot.sharedCounters.find(({ id }) => id === finding.rowId)?.services ?? [finding.rowId];
    const pattern = patternOf(snapshot.services.filter(({ name }) => names.includes(name)));
    return pattern === null ? finding : { ...finding, text: `${finding.text}, mostly "${pattern}"` };
  };
  return { ...snapshot, findings: snapshot.findings.map(explain) };
}
