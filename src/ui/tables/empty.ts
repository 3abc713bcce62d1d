import type { ViewSnapshot } from '../../columns/view-snapshot.ts';

/** An empty table must not look the same when its sources are silent as when there is nothing to show. */
export function whyEmpty({ snapshot: { sources, findings } }: ViewSnapshot, otherwise: string): string {
  const troubles = findings.filter(({ scope }) => scope === 'source').map(({ text }) => text);
  const connecting = sources.filter(({ state }) => state === 'connecting').map(({ name }) => `Connecting to ${name}…`);
  const searching = sources.flatMap(({ name, searching, progress }) =>
    searching ? `${name}: ${progress ?? 'searching'}…` : [],
  );
  return [...troubles, ...connecting, ...searching].join('\n') || otherwise;
}
