import { formatBoundCount, formatErrorRatio, saysNothing } from '../columns/common.ts';
import { memoizeLast } from '../columns/memoize.ts';
import { findingText, unjudgedText } from '../columns/states.ts';
import type { ViewSnapshot } from '../columns/view-snapshot.ts';
import { formatMetric } from '../fleet/figures.ts';
import type { Finding, Snapshot, SourceStatus, WorkerRow } from '../fleet/snapshot.ts';
import type { MetricName } from '../model/metrics.ts';
import type { Session } from '../session.ts';
import { formatAge, formatClock, formatCount, plural, unknown } from '../text/format.ts';
import { muted, type StyledText, strong, styled } from '../text/styled.ts';
import { clip, joinLines, type Line, lineWidth, type Size, spread } from './text/line.ts';
import { type PastBar, pastLine } from './time/past-bar.ts';

/* Read from the top: can I trust this, how bad is it, and where. */

type HeaderState = {
  readonly session: Session;
  readonly fleet: ViewSnapshot;
  readonly isFrozen: boolean;
  readonly past: PastBar | null;
};

const gap = '   ';

function sourceState({ state, seenAt, retryAt, progress }: SourceStatus, now: number): StyledText {
  if (progress !== null && (state === 'connected' || state === 'connecting')) return styled('warning', progress);
  if (state === 'connected') return styled('good', 'CONNECTED');
  if (state === 'connecting') return styled('warning', 'CONNECTING');
  if (state === 'stale') return styled('warning', `SILENT FOR ${formatAge(now - (seenAt ?? now))}`);
  return styled('alarm', retryAt !== null && retryAt > now ? `RETRY IN ${formatAge(retryAt - now + 999)}` : 'RETRYING');
}

/** Each source by name if there is room, else by kind, else only counted. */
function sourcesLine({ sources, time }: Snapshot, room: number): Line {
  const listed = (nameOf: (source: SourceStatus) => string): Line =>
    joinLines(
      sources.map((source) => [`${nameOf(source)} `, sourceState(source, time)]),
      gap,
    );
  const up = sources.filter(({ state }) => state === 'connected').length;
  const busy = sources.find(({ progress }) => progress !== null)?.progress;
  const counted = [
    styled(up === sources.length ? 'good' : 'alarm', `${up}/${sources.length} up`),
    styled('warning', busy ? `, ${busy}` : ''),
  ];
  return [listed(({ name }) => name), listed(({ kind }) => kind)].find((line) => lineWidth(line) <= room) ?? counted;
}

function statusLine({ session, fleet, isFrozen, past }: HeaderState, width: number): Line {
  const { context, readOnly, protected: isProtected } = session.settings;
  const scope = Object.entries(session.fleet.scope).flatMap(([noun, name]) =>
    name === undefined ? [] : [`${noun} ${name}`],
  );
  const only = scope.length > 0 ? `only ${scope.join(', ')}` : '';
  if (past) return pastLine(past, [context ?? '', only].filter(Boolean), width);
  const mode = readOnly
    ? styled('good', 'READ-ONLY')
    : isProtected
      ? styled('warning', 'PROTECTED')
      : muted('WRITES ON');
  const clock = isFrozen ? styled('match', ` FROZEN ${formatClock(fleet.now)} `) : formatClock(fleet.now);
  const right = width >= 60 ? [mode, gap, clock] : isFrozen ? [styled('match', 'FROZEN')] : [];
  const left = joinLines(
    [
      [styled('title', context ?? 'hivetop')],
      session.isInsecure ? [styled('alarm', '--insecure')] : [],
      only ? [styled('warning', only)] : [],
    ],
    gap,
  );
  // The state of the sources stays live on a frozen screen.
  const sources = sourcesLine(session.fleet.snapshot, width - lineWidth(left) - lineWidth(right) - 2 * gap.length);
  return spread([...left, gap, ...sources], right, width, 0);
}

const workersWithCpu = memoizeLast((workers: readonly WorkerRow[]) =>
  workers.reduce((count, { stale, metrics }) => count + Number(!stale && metrics.cpuPercent !== null), 0),
);

function totalsLine(snapshot: Snapshot, width: number): Line {
  const { services, totals, origins, sources } = snapshot;
  const { metrics, bounds, workers, staleWorkers, queued, coveredServices } = totals;
  const figure = (name: MetricName, label: string): Line => [
    strong(formatMetric(name, metrics, bounds)),
    muted(` ${label}`),
  ];
  const ifKnown = (name: MetricName, label: string): Line =>
    metrics[name] === null || saysNothing(name, metrics, bounds) ? [] : figure(name, label);
  const isKnown = origins.length > 0;
  // A source that only counts its workers has no stale rows, so when it is silent the count itself is unknown.
  const knowsWorkers = staleWorkers > 0 || origins.some(({ stale }) => !stale);
  const measured = bounds.cpuPercent === 'atLeast' ? workersWithCpu(snapshot.workers) : 0;
  const ratio = formatErrorRatio(totals);
  const isPartial = coveredServices > 0 && coveredServices < services.length;
  const cover = isPartial
    ? [styled('warning', `${plural(services.length - coveredServices, 'service')} not counted`)]
    : [];
  const parts: Line[] = [
    [
      strong(
        isKnown
          ? formatBoundCount(services.length, sources.some(({ searching }) => searching) ? 'atLeast' : undefined)
          : unknown,
      ),
      muted(services.length === 1 ? ' service' : ' services'),
    ],
    [
      strong(knowsWorkers ? formatBoundCount(workers, bounds.workers) : unknown),
      muted(workers === 1 ? ' worker' : ' workers'),
      styled('warning', staleWorkers > 0 ? ` up, ${formatCount(staleWorkers)} unknown` : ''),
    ],
    figure('jobsPerSec', 'jobs/s'),
    [...figure('errorsPerSec', 'errors/s'), muted(ratio === unknown ? '' : ` (${ratio})`)],
    queued === null ? [] : [strong(formatBoundCount(queued, bounds.queued)), muted(' queued')],
    metrics.notificationsPerSec ? figure('notificationsPerSec', 'notifications/s') : [],
    ifKnown('loadPercent', 'load'),
    ...(measured > 0 && measured < (workers ?? 0)
      ? [[strong(formatMetric('cpuPercent', metrics)), muted(` CPU in ${formatCount(measured)} of the workers`)]]
      : [ifKnown('cpuPercent', 'CPU')]),
    ifKnown('memoryBytes', 'memory'),
  ];
  const room = width - (isPartial ? lineWidth(cover) + 1 : 0);
  // When the row is too narrow, the rates are the last to be dropped.
  while (parts.length > 1 && lineWidth(joinLines(parts, gap)) > room) parts.length > 4 ? parts.pop() : parts.shift();
  return spread(joinLines(parts, gap), cover, width);
}

function morePress(count: number): Line {
  return count > 0 ? [muted(`${formatCount(count)} more: press i`)] : [];
}

/** It is green only when everything could be judged. */
function noFindings({ snapshot: { sources }, unjudged }: ViewSnapshot): Line {
  if (sources.every(({ state }) => state === 'connecting')) return [muted('Waiting for the first answer')];
  if (sources.some(({ searching }) => searching)) return [styled('warning', 'No findings so far; still searching')];
  const [first] = unjudged;
  return first ? ['No findings', gap, unjudgedText(first)] : [styled('good', 'No findings')];
}

/** Worst first, as many as fit. */
function findingLines(fleet: ViewSnapshot, width: number, mostRows: number): Line[] {
  const { findings, sources } = fleet.snapshot;
  const notices = sources.flatMap((source) => source.notices).length;
  const told = notices > 0 ? [muted(`${plural(notices, 'notice')}: press i`)] : [];
  if (findings.length === 0) {
    return [spread(noFindings(fleet), fleet.unjudged.length > 1 ? morePress(fleet.unjudged.length - 1) : told, width)];
  }
  const moreRoom = 18;
  const rows: Line[] = [];
  let shown = 0;
  for (; shown < findings.length; shown++) {
    const piece = findingText(findings[shown] as Finding);
    const joined = [...(rows.at(-1) ?? []), gap, piece];
    if (rows.length > 0 && lineWidth(joined) <= width - (rows.length < mostRows ? 0 : moreRoom))
      rows[rows.length - 1] = joined;
    else if (rows.length < mostRows) rows.push([piece]);
    else break;
  }
  const more = morePress(findings.length - shown);
  return rows.map((row, at) => (at === rows.length - 1 ? spread(row, more, width) : clip(row, width)));
}

export function headerLines(state: HeaderState, { width: fullWidth, height }: Size): Line[] {
  const width = fullWidth - 2;
  const { snapshot } = state.fleet;
  const lines = [
    ...(height >= 4 ? [statusLine(state, width)] : []),
    ...(height >= 12 ? [totalsLine(snapshot, width)] : []),
    ...(height >= 8 ? findingLines(state.fleet, width, height >= 30 ? 2 : 1) : []),
  ];
  return lines.map((line) => [' ', ...line]);
}
