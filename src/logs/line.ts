import { type LogEntry, levelNames, levels } from '../model/log-entry.ts';
import { formatClock } from '../text/format.ts';
import type { Range } from '../text/pattern.ts';
import { fieldsOf } from './fields.ts';

export type LineStyle = { readonly verbose: boolean; readonly colour: boolean };

const codes = { dim: '2', match: '7', severe: '1;31', warning: '1;33' } as const;
/** Red and yellow are kept for trouble. */
const serviceCodes = ['36', '35', '32', '34'] as const;
const levelLabels = levelNames.map((name) => name.toUpperCase().padEnd(8));

function paint(text: string, code: string): string {
  return `\x1b[${code}m${text}\x1b[0m`;
}

function highlight(text: string, ranges: readonly Range[]): string {
  let [painted, from] = ['', 0];
  for (const [start, end] of ranges) {
    painted += text.slice(from, start) + paint(text.slice(start, end), codes.match);
    from = end;
  }
  return painted + text.slice(from);
}

function serviceCode(service: string): string {
  let sum = 0;
  for (let index = 0; index < service.length; index++) sum += service.charCodeAt(index);
  return serviceCodes[sum % serviceCodes.length] as string;
}

function levelCode(level: number): string {
  if (level <= levels.error) return codes.severe;
  return level === levels.warning ? codes.warning : codes.dim;
}

function localDay(time: number): string {
  const date = new Date(time);
  return [date.getFullYear(), date.getMonth() + 1, date.getDate()].map((part) => `${part}`.padStart(2, '0')).join('-');
}

/** Gives a function that writes an entry as text. The date is shown when verbose, and on any day but today. */
export function textLines({ verbose, colour }: LineStyle): (entry: LogEntry, ranges?: readonly Range[]) => string {
  let [second, stamp] = [Number.NaN, ''];
  return ({ time, level, service, host, pool, pid, message }, ranges = []) => {
    if (Math.floor(time / 1000) !== second) {
      second = Math.floor(time / 1000);
      const day = localDay(time);
      stamp = verbose || day !== localDay(Date.now()) ? `${day} ${formatClock(time)}` : formatClock(time);
    }
    const when = `${stamp}.${`${Math.floor(time - second * 1000)}`.padStart(3, '0')}`;
    const lead = verbose ? `${when} ${host ?? '-'}:${pool ?? '-'}:${pid ?? '-'}` : when;
    const label = levelLabels[level - 1] as string;
    // Further lines are indented, so that none can pass for an entry of its own.
    const text = highlight(message, ranges).trimEnd().replaceAll('\n', '\n    ');
    if (!colour) return `${lead} ${label} ${service}  ${text}\n`;
    return `${paint(lead, codes.dim)} ${paint(label, levelCode(level))} ${paint(service, serviceCode(service))}  ${text}\n`;
  };
}

export function jsonLine({ time, level, service, host, pool, pid, message }: LogEntry, patternId?: string): string {
  const fields = Object.fromEntries(fieldsOf(message));
  const line = {
    time: new Date(time).toJSON(),
    level: levelNames[level - 1],
    service,
    host,
    pool,
    pid,
    message,
    fields,
    patternId,
  };
  return `${JSON.stringify(line)}\n`;
}
