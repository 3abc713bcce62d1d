import { formatBound, formatMetric } from '../fleet/figures.ts';
import type { Finding, FleetEvent, Snapshot } from '../fleet/snapshot.ts';
import { PatternTable } from '../logs/patterns.ts';
import { type LogEntry, levels } from '../model/log-entry.ts';
import { gapsIn } from '../protocols/recording-format/gaps.ts';
import { logsNewestFirst } from '../protocols/recording-format/logs.ts';
import { formatCount, formatDate, formatDuration, formatList, plural } from '../text/format.ts';
import { maskSecrets } from '../text/mask-values.ts';
import type { Excerpt } from './export-file.ts';

const maxEvents = 2000;
const maxPatterns = 20;

const entities: Readonly<Record<string, string>> = { '<': '&lt;', '>': '&gt;', '&': '&amp;', '@': '@&#8203;' };

/** Text that no renderer takes for markup, a link, a mention or a formula. */
export function asMarkdownText(text: string): string {
  return text
    .replace(/\s+/g, ' ')
    .replace(/[<>&@]|[\\`*[\]|~#$]|(?<![a-z\d])_|_(?![a-z\d])|:(?=\/\/|[\w+-]+:(?!\d))|(?<=www)\./gi, (mark) => {
      return entities[mark] ?? `\\${mark}`;
    });
}

function table(titles: readonly string[], rows: readonly (readonly string[])[]): string {
  const lines = [titles, titles.map(() => '---'), ...rows.map((row) => row.map(asMarkdownText))];
  return lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function zoneAt(time: number): string {
  const minutes = -new Date(time).getTimezoneOffset();
  const [hours, rest] = [Math.trunc(minutes / 60), minutes % 60].map((part) => `${Math.abs(part)}`.padStart(2, '0'));
  return minutes === 0 ? 'UTC' : `UTC${minutes > 0 ? '+' : '-'}${hours}:${rest}`;
}

function findingList(findings: readonly Finding[]): string {
  const began = ({ since, onset }: Finding): string =>
    `since ${formatDate(since)}${onset === 'known' ? '' : ' or earlier'}`;
  const lines = findings.map((finding) => `- Finding ${began(finding)}: ${asMarkdownText(finding.text)}`);
  return lines.join('\n') || 'No findings.';
}

function state(title: string, { time, services, queues, findings }: Snapshot): string[] {
  const serviceRows = services.map(({ label, state, workerCount, metrics, bounds }) => [
    label,
    state,
    formatCount(workerCount),
    ...(['jobsPerSec', 'errorsPerSec', 'loadPercent'] as const).map((name) => formatMetric(name, metrics, bounds)),
  ]);
  const queueRows = queues.map((queue) => [
    queue.origin.stale ? `${queue.name} (stale)` : queue.name,
    ...(['waiting', 'active', 'failed'] as const).map((name) =>
      formatBound(formatCount(queue[name]), queue[name], queue.bounds?.[name]),
    ),
  ]);
  return [
    `## ${title}, ${formatDate(time)}`,
    findingList(findings),
    ...(services.length > 0 ? [table(['Service', 'State', 'Workers', 'Jobs/s', 'Errors/s', 'Load'], serviceRows)] : []),
    ...(queues.length > 0 ? [table(['Queue', 'Waiting', 'Active', 'Failed'], queueRows)] : []),
  ];
}

function timeline({ reader, range, eventRange }: Excerpt): string[] {
  const all = reader.events.within(eventRange, Number.POSITIVE_INFINITY, () => true);
  const isRoutine = ({ kind }: FleetEvent): boolean => kind === 'joined' || kind === 'left';
  const events = (all.length > maxEvents ? all.filter((event) => !isRoutine(event)) : all).slice(0, maxEvents);
  const gaps = gapsIn(reader.parts(), range).flatMap(({ from, to }) => {
    const text = `nothing was recorded for ${formatDuration(to - from)}, until ${formatDate(to)}`;
    // A recorder that starts again does not know of them, and so never clears them.
    const open = (reader.snapshotAt(from)?.snapshot.findings ?? []).map(({ subject, text }) => {
      return { time: from, kind: 'open', subject, text: `still so when the recording stopped: ${text}` };
    });
    return [...open, { time: from, kind: 'gap', subject: '', text }];
  });
  const rows = [...events, ...gaps]
    .sort((a, b) => a.time - b.time)
    .map(({ time, kind, subject, text }) => [formatDate(time), kind, subject, text]);
  const leftOut = all.length - events.length;
  return [
    '## Timeline',
    rows.length > 0 ? table(['Time', 'Event', 'Subject', 'What happened'], rows) : 'No events.',
    ...(leftOut > 0 ? [`${plural(leftOut, 'more event is', 'more events are')} left out; export a shorter span.`] : []),
  ];
}

function errors({ reader, logRange, laterLogs }: Excerpt): string[] {
  const patterns = new PatternTable();
  const add = (entry: LogEntry): void => {
    if (entry.level <= levels.error) patterns.add({ ...entry, message: maskSecrets(entry.message, 'prose') });
  };
  for (const { entries } of logsNewestFirst(reader.parts(), logRange)) entries.forEach(add);
  laterLogs.forEach(add);
  const list = patterns.list(() => []).toSorted((a, b) => b.count - a.count);
  if (list.length === 0) return [];
  const rows = list.slice(0, maxPatterns).map(({ count, firstAt, lastAt, services, template }) => {
    return [formatCount(count), formatDate(firstAt), formatDate(lastAt), formatList(services, 3), template];
  });
  const title = list.length > maxPatterns ? `The ${maxPatterns} commonest errors in the logs` : 'Errors in the logs';
  return [`## ${title}`, table(['Count', 'First', 'Last', 'Services', 'Pattern'], rows)];
}

/** An excerpt as a timeline for a post-mortem. */
export function markdownOf(excerpt: Excerpt): string {
  const { reader, range } = excerpt;
  const [first, last] = [range.from, range.to].map((time) => reader.snapshotAt(time));
  let start = first?.gap ? reader.snapshotAt(first.gap.to) : first;
  // A recorder's first snapshots lack the sources that are slower to answer.
  while (start?.snapshot.sources.some(({ state }) => state === 'connecting')) {
    const next = reader.step(start.place.time, 1);
    if (next === null || next > range.to) break;
    start = reader.snapshotAt(next);
  }
  const sources = formatList(last?.snapshot.sources.map(({ name }) => name) ?? []);
  const zones = [...new Set([zoneAt(range.from), zoneAt(range.to)])].join(', and then ');
  const blocks = [
    `# Workers from ${formatDate(range.from)} to ${formatDate(range.to)}`,
    `Recorded by hivetop from ${asMarkdownText(sources)}. Times are ${zones}.`,
    ...(start ? state('At the start', start.snapshot) : []),
    ...timeline(excerpt),
    ...errors(excerpt),
    ...(last ? state('At the end', last.snapshot) : []),
  ];
  return `${blocks.join('\n\n')}\n`;
}
