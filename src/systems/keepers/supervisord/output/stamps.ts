/** An ISO-like time near the start of a line, as most loggers and JSON lines have it. */
const stamp = /(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,](\d{1,9}))?(?: ?(Z|UTC|[+-]\d\d:?\d\d)\b)?/;
const prefixLength = 100;
const slackMs = 60_000;

function readStamp(line: string, zone: 'Z' | ''): number {
  const [, year, month, day, time, fraction = '0', own] = stamp.exec(line.slice(0, prefixLength)) ?? [];
  if (!time) return Number.NaN;
  const offset = own === 'UTC' ? 'Z' : own?.replace(/(\d\d):?(\d\d)/, '$1:$2');
  return Date.parse(`${year}-${month}-${day}T${time}.${fraction.padEnd(3, '0').slice(0, 3)}${offset ?? zone}`);
}

/**
 * Supervisord keeps no time for a line. So stored lines take the time that they print themselves, or that
 * of the line before. The times never fall, and none is after `latest`. Null when no line prints one.
 */
export function timesOf(lines: readonly string[], latest: number): number[] | null {
  const last = lines.findLast((line) => stamp.test(line.slice(0, prefixLength)));
  if (last === undefined) return null;
  // A time with no zone is UTC or local, whichever puts the last line nearer to `latest` without passing it.
  const ageAs = (zone: 'Z' | ''): number => {
    const ageMs = latest + slackMs - readStamp(last, zone);
    return ageMs >= 0 ? ageMs : Number.POSITIVE_INFINITY;
  };
  const zone = ageAs('') < ageAs('Z') ? '' : 'Z';
  const stamps = lines.map((line) => readStamp(line, zone));
  let time = stamps.find((found) => !Number.isNaN(found)) ?? latest;
  return stamps.map((found) => {
    if (found > time && found <= latest + slackMs) time = found;
    return Math.min(time, latest);
  });
}
