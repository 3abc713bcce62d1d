import { type LogEntry, levelNames } from '../../model/log-entry.ts';
import { cleanText } from '../../text/clean.ts';
import { asAmount, asFields, asName, type Fields } from '../../text/wire.ts';
import { notificationReader } from './notification.ts';
import { encodeMessage } from './rpc.ts';

/* Beekeeper's log entries. Their topics name no bus or role. */

export const allLogTopics = 'log/#';
const latestSeconds = 8e12;

export function logTopic(entry: LogEntry): string {
  return `log/${entry.level}/${entry.service.replace(/[^\w.-]/g, '_').replaceAll('.', '/')}`;
}

/** An entry as LogTail keeps it and lists it. */
function encodeLogFields({ time, level, service, host, pool, pid, message }: LogEntry): Fields {
  return { level, service, host, pool, pid, message, tstamp: time / 1000 };
}

/** The payload for `logTopic`. */
export function encodeLog(entry: LogEntry): string {
  return encodeMessage({ method: levelNames[entry.level - 1], params: encodeLogFields(entry) });
}

function blankEntry(): Record<string, unknown> {
  return { level: null, service: null, host: null, pool: null, pid: null, message: null, tstamp: null };
}

const readEntry = notificationReader(Object.keys(blankEntry()));

/** Reads a live message. Null for a malformed one. */
export function decodeLog(json: string): LogEntry | null {
  const params = blankEntry();
  return readEntry(json, params) === null ? null : decodeLogFields(params);
}

/** Reads one item of a history. Null for a malformed one. */
export function decodeLogFields(value: unknown): LogEntry | null {
  const fields = asFields(value);
  if (!fields) return null;
  const { message } = fields;
  const level = asAmount(fields.level);
  const seconds = asAmount(fields.tstamp);
  const service = asName(fields.service);
  if (level === null || !levelNames[level - 1] || seconds === null || seconds > latestSeconds) return null;
  if (service === null || (typeof message !== 'string' && typeof message !== 'number')) return null;
  return {
    // Perl writes 15 digits, so finer parts would not survive the way through LogTail.
    time: Math.round(seconds * 1e5) / 100,
    level,
    service,
    host: asName(fields.host),
    pool: asName(fields.pool),
    pid: asAmount(fields.pid),
    message: cleanText(String(message)),
  };
}
