import { splitFields } from '../../logs/headline.ts';
import type { LogSearch } from '../../logs/search.ts';
import { type LogEntry, levels } from '../../model/log-entry.ts';
import { formatClock, plural } from '../../text/format.ts';
import type { Range } from '../../text/pattern.ts';
import { muted, type Style, type StyledText, styled } from '../../text/styled.ts';
import { clip, clipName, hang, type Line, lineWidth, pad, restyle, spaces } from '../text/line.ts';

type Look = {
  readonly width: number;
  /** How many rows one entry may take. */
  readonly rows: number;
  readonly times: boolean;
  /** Null when the entries are all of one service. */
  readonly serviceLabel: ((name: string) => string) | null;
};

const narrowWidth = 100;
/** About what the time, the names and the level take. */
const usualLeadWidth = 40;

const levelWords = ['FATAL', 'ALERT', 'CRIT', 'ERROR', 'WARN', 'NOTE', 'INFO', 'DEBUG', 'TRACE'] as const;

export function levelStyle(level: number): Style {
  if (level <= levels.error) return 'alarm';
  return level === levels.warning ? 'warning' : level <= levels.info ? 'accent' : 'muted';
}

export function levelText(level: number): StyledText {
  return styled(levelStyle(level), (levelWords[level - 1] ?? '').padEnd(5));
}

export function milliseconds(time: number): string {
  return `.${String(Math.floor(time) % 1000).padStart(3, '0')}`;
}

/** For a row too short for all of it, or for JSON: what the entry says, then how many lines it has, then its fields. */
function messageFirst(entry: LogEntry): string {
  const { text, fields } = splitFields(entry);
  const more = entry.message.split('\n').length - 1;
  const pairs = fields
    .map(([key, value]) => `${key}=${value}`)
    .filter((pair) => !text.includes(pair) && pair !== `pid=${entry.pid}`);
  return [text, more > 0 ? `(+${plural(more, 'line')})` : '', pairs.join(' ')].filter(Boolean).join('  ');
}

/** A container has no pid, and is its own pool. */
function processName({ host, pool, pid }: LogEntry): string {
  return [host, pid ?? pool].filter((part) => part !== null).join(':');
}

/** The part of `text` from `from` to `to`, with its matches picked out. */
function highlight(text: string, ranges: readonly Range[], from = 0, to = text.length): StyledText[] {
  const pieces: StyledText[] = [];
  let at = from;
  for (const [start, end] of ranges) {
    if (end <= at || start >= to) continue;
    pieces.push(
      text.slice(at, Math.max(at, start)),
      styled('match', text.slice(Math.max(at, start), Math.min(end, to))),
    );
    at = Math.min(end, to);
  }
  return [...pieces, text.slice(at, to)];
}

function messageRows(lead: Line, message: string, ranges: readonly Range[], { width, rows }: Look): Line[] {
  if (rows === 1) return [clip([...lead, ...highlight(message.replaceAll('\n', ' '), ranges)], width)];
  const lines: Line[] = [];
  let from = 0;
  for (const text of message.split('\n')) {
    if (lines.length >= rows) break;
    const start = from === 0 ? lead : [spaces(Math.min(lineWidth(lead), width / 2))];
    lines.push(...hang(start, highlight(message, ranges, from, from + text.length), width, rows - lines.length));
    from += text.length + 1;
  }
  return lines;
}

/** Lays entries out in columns, which only ever widen so that the text holds still as it scrolls. */
export class EntryLayout {
  #serviceWidth = 0;
  #processWidth = 0;

  constructor(private readonly search: LogSearch) {}

  /** The rows of each entry. The one at `cursor` is marked. */
  lines(shown: readonly LogEntry[], cursor: number, look: Look): Line[][] {
    const { width, rows, times, serviceLabel } = look;
    const widestColumn = Math.floor(width / 5);
    const needsShortening = ({ message }: LogEntry): boolean =>
      width < narrowWidth || message.length > width - usualLeadWidth || /\n|\}$/.test(message);
    const messages = shown.map((entry) =>
      (rows === 1 && needsShortening(entry) ? messageFirst(entry) : entry.message).slice(
        0,
        Math.max(1000, 2 * width * rows),
      ),
    );
    const services = shown.map(({ service }) => clipName(serviceLabel?.(service) ?? '', widestColumn));
    const processes = shown.map((entry) => clipName(processName(entry), widestColumn));
    const [inMessage, inService, inHost] = [
      this.search.ranges(messages),
      this.search.ranges(services, 'service'),
      this.search.ranges(processes, 'host'),
    ];
    const widest = (texts: readonly string[], least: number): number =>
      Math.max(least, ...texts.map((text) => lineWidth([text])));
    this.#serviceWidth = widest(services, this.#serviceWidth);
    this.#processWidth = widest(processes, this.#processWidth);
    const column = (line: Line, wanted: number): Line =>
      wanted > 0 ? [...pad(line, Math.min(wanted, widestColumn)), '  '] : [];
    return shown.map((entry, at) => {
      const time = formatClock(entry.time) + (width >= narrowWidth ? milliseconds(entry.time) : '');
      const who = highlight(processes[at] ?? '', inHost[at] ?? []).map((piece) =>
        typeof piece === 'string' ? muted(piece) : piece,
      );
      const lead: Line = [
        ...(times && width >= 50 ? [muted(time), '  '] : []),
        ...column(highlight(services[at] ?? '', inService[at] ?? []), serviceLabel ? this.#serviceWidth : 0),
        ...column(who, width >= (serviceLabel ? narrowWidth : 70) ? this.#processWidth : 0),
        levelText(entry.level),
        ' ',
      ];
      const gutter = cursor < 0 ? [] : [styled('title', at === cursor ? '> ' : '  ')];
      return messageRows(
        [...gutter, ...(at === cursor ? restyle(lead, 'selected') : lead), ' '],
        messages[at] ?? '',
        inMessage[at] ?? [],
        look,
      );
    });
  }
}
