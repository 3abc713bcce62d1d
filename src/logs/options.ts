import { UsageError } from '../errors.ts';
import { levelNames } from '../model/log-entry.ts';
import { cleanName } from '../text/clean.ts';
import type { Term } from './terms.ts';

/** A level's number, its name, or the start of its name: "warn". */
export function parseLevel(text: string): number {
  const typed = text.trim().toLowerCase();
  const level =
    levelNames.findIndex((name, index) => typed === `${index + 1}` || (typed && name.startsWith(typed))) + 1;
  if (level === 0) throw new UsageError(`--level takes 1 to 9 or a name: ${levelNames.join(', ')}`);
  return level;
}

const unitMs: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const spanPart = /(\d+(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) ?/g;

/** "90s", "1h30m" or "10 minutes", in milliseconds. */
export function parseSpan(text: string): number | null {
  if (text === '' || text.length > 100 || text.replace(spanPart, '') !== '') return null;
  const parts = [...text.matchAll(spanPart)];
  return parts.reduce((ms, [, amount, unit = '']) => ms + Number(amount) * (unitMs[unit.charAt(0)] ?? 0), 0);
}

function ago(text: string, now: number): number | null {
  const ms = text === 'now' ? 0 : parseSpan(text.replace(/^-| ago$/, ''));
  return ms === null ? null : now - ms;
}

/** The last time that the clock read so: just after midnight, 23:50 is yesterday's. */
function timeOfDay(text: string, now: number): number | null {
  const match = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?$/.exec(text);
  if (!match) return null;
  const date = new Date(now);
  if (date.setHours(Number(match[1]), Number(match[2]), Number(match[3] ?? 0), 0) > now)
    date.setDate(date.getDate() - 1);
  return date.getTime();
}

function isoTime(text: string): number | null {
  const [, day, clock = '00:00'] = /^(\d{4}-\d\d-\d\d)(?:[T ](.+))?$/.exec(text) ?? [];
  // Date.parse would take 30 February for a day in March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return null;
  const time = Date.parse(`${day}T${clock}`);
  return Number.isNaN(time) ? null : time;
}

/** Seconds or milliseconds since 1970, as `date +%s` and Date.now() give them. */
function unixTime(text: string): number | null {
  const [, seconds, milliseconds] = /^@?(?:(\d{10}(?:\.\d+)?)|(\d{13}))$/.exec(text) ?? [];
  return seconds ? Math.round(Number(seconds) * 1000) : milliseconds ? Number(milliseconds) : null;
}

/** A span before `now`, a time of day, an ISO 8601 time or a Unix time. Without a zone, times are local. */
export function parseMoment(flag: string, typed: string, now: number): number {
  const text = typed.trim();
  const time = ago(text, now) ?? timeOfDay(text, now) ?? isoTime(text) ?? unixTime(text);
  if (time !== null) return time;
  throw new UsageError(
    `${flag} takes a span or a time, as in 90s, 1h30m, 03:05 or 2027-01-31T03:05, not "${cleanName(text, 40)}"`,
  );
}

export function parseSince(typed: string, now: number): number {
  return parseMoment('--since', typed, now);
}

export function parseField(typed: string): Term {
  const [, key, regex = ''] = /^([^=\s]+)=(.*)$/s.exec(typed.trim()) ?? [];
  if (!key) throw new UsageError(`--field takes KEY=REGEX, as in jobId=568, not "${cleanName(typed, 40)}"`);
  return { field: 'message', key, regex, exclude: false };
}
