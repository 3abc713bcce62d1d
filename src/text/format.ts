/** How every unknown figure is shown. */
export const unknown = '-';

/** Whole numbers with thousands separators. Intl would add 20 ms to start-up. */
export function formatCount(value: number | null): string {
  if (value === null) return unknown;
  const digits = String(Math.round(value));
  return digits.length > 3 ? digits.replace(/\B(?=(\d{3})+$)/g, ',') : digits;
}

/** A rate that is above zero never reads as zero. */
export function formatRate(value: number | null): string {
  if (value === null || value >= 99.95) return formatCount(value);
  return value > 0 && value < 0.05 ? '<0.1' : value.toFixed(1);
}

export function formatPercent(value: number | null): string {
  if (value === null) return unknown;
  return value > 0 && value < 0.5 ? '<1%' : `${formatCount(value)}%`;
}

export function formatBytes(value: number | null): string {
  if (value === null) return unknown;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  const scaled = value / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 9.95 ? 1 : 0)}${'BKMGT'[power]}`;
}

export function formatDuration(ms: number | null): string {
  if (ms === null) return unknown;
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 60) return `${seconds}s`;
  const join = (large: string, small: number, unit: string): string => (small > 0 ? `${large} ${small}${unit}` : large);
  if (minutes < 60) return join(`${minutes}m`, seconds % 60, 's');
  return hours < 24 ? join(`${hours}h`, minutes % 60, 'm') : join(`${Math.floor(hours / 24)}d`, hours % 24, 'h');
}

/** Local time of day, HH:MM:SS. */
export function formatClock(time: number): string {
  const date = new Date(time);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map((part) => String(part).padStart(2, '0')).join(':');
}

export function plural(count: number, noun: string, nouns = `${noun}s`): string {
  return `${formatCount(count)} ${count === 1 ? noun : nouns}`;
}

/** Names in a sentence, with the tail of a long list counted instead. */
export function formatList(names: readonly string[], limit = 8): string {
  const shown = names.slice(0, limit).join(', ');
  return names.length > limit ? `${shown} and ${formatCount(names.length - limit)} more` : shown;
}

/** A duration in its largest unit only: "47s", "5m". */
export function formatAge(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 100) return `${seconds}s`;
  if (seconds < 6000) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

/** "5m ago", or "in 30s". */
export function formatWhen(time: number | null, now: number): string {
  if (time === null) return unknown;
  return time > now + 1000 ? `in ${formatAge(time - now)}` : `${formatAge(now - time)} ago`;
}

/** Local date and time: "2027-01-02 03:07:42". */
export function formatDate(time: number): string {
  const date = new Date(time);
  const [month, day] = [date.getMonth() + 1, date.getDate()].map((part) => String(part).padStart(2, '0'));
  return `${date.getFullYear()}-${month}-${day} ${formatClock(time)}`;
}

/** The time of day, with its date where that is not the day of `now`. */
export function formatTime(time: number, now: number): string {
  const isSameDay = new Date(time).toDateString() === new Date(now).toDateString();
  return isSameDay ? formatClock(time) : formatDate(time).slice(5);
}

export function formatSeconds(seconds: number | null): string {
  return formatDuration(seconds === null ? null : seconds * 1000);
}
