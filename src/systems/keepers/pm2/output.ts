import { getOrAdd } from '../../../collections.ts';
import { levels } from '../../../model/log-entry.ts';
import { LineSplitter } from '../../../process/output/lines.ts';
import { isLogFile } from '../../../process/output/log-files.ts';
import { readStamp, type Stamp } from '../../../process/output/stamps.ts';
import { parseFields } from '../../../text/wire.ts';
import type { Pm2Slot } from './slots.ts';

export type Channel = 'out' | 'err';
export const usualLevels = { out: levels.info, err: levels.warning } as const;

/** The instances of an app often share one, and then its lines do not tell who wrote them. */
export type LogFile = {
  readonly path: string;
  readonly channel: Channel;
  readonly slots: readonly [Pm2Slot, ...Pm2Slot[]];
};

/** What a worker printed, and the time that pm2 has put ahead of it. */
export type PrintedLine = { readonly text: string; readonly stamp: Stamp | null };

const longestDate = 64;

/** Where pm2 keeps one of a slot's two outputs. Null if nowhere. */
export function pathOf({ logFiles }: Pm2Slot, channel: Channel): string | null {
  const apart = isLogFile(logFiles.out) && isLogFile(logFiles.err);
  return [...(apart ? [] : [logFiles.both]), logFiles[channel]].find(isLogFile) ?? null;
}

export function logFilesOf(slots: readonly Pm2Slot[]): LogFile[] {
  const files = new Map<string, LogFile & { slots: [Pm2Slot, ...Pm2Slot[]] }>();
  for (const slot of slots) {
    for (const channel of ['out', 'err'] as const) {
      const path = pathOf(slot, channel);
      const file = path === null ? null : getOrAdd(files, path, () => ({ path, channel, slots: [slot] as [Pm2Slot] }));
      if (file && file.slots.at(-1) !== slot) file.slots.push(slot);
    }
  }
  return [...files.values()];
}

const datePrefixes = new Map<string, RegExp>();

/** Matches a time in a format such as "YYYY-MM-DD HH:mm Z", and the colon after it. */
function datePrefix(format: string): RegExp {
  const field = (letters: string): string => (/^Z+$/.test(letters) ? '[+-][\\d:]+' : '\\w+');
  const toRegex = (part: string): string => (/^[a-z]/i.test(part) ? field(part) : `\\${part}`);
  const source = format.slice(0, longestDate).replace(/Z+|[A-Ya-z]+|[^\w]/g, toRegex);
  return getOrAdd(datePrefixes, format, () => new RegExp(`^${source}: `));
}

/** Takes off what pm2 adds with `time`, `log_date_format` and `log_type`, so that patterns see the worker's own lines. */
export function asPrinted({ logFormat }: Pm2Slot, lines: readonly string[]): PrintedLine[] {
  const prefix = logFormat.date === '' ? null : datePrefix(logFormat.date);
  return lines.flatMap((line): PrintedLine | PrintedLine[] => {
    const { message, timestamp } = (logFormat.isJson && parseFields(line)) || {};
    if (typeof message === 'string') {
      const stamp = typeof timestamp === 'string' ? readStamp(timestamp) : null;
      return new LineSplitter().push(`${message}\n`).map((text) => ({ text, stamp }));
    }
    const date = prefix?.exec(`${line.slice(0, longestDate)} `)?.[0];
    if (!date) return { text: line, stamp: null };
    return line.length > date.length ? { text: line.slice(date.length), stamp: readStamp(date) } : [];
  });
}
