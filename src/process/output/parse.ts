import { levels } from '../../model/log-entry.ts';
import { cleanText } from '../../text/clean.ts';
import { exactValue, parseExactly, stringifyExactly } from '../../text/exact-json.ts';
import { asFields, asName, type Fields } from '../../text/wire.ts';
import { asPid } from '../pid.ts';
import { exceptionLine, levelWords, numberedLevels, recordKeys, warningLine } from './formats.ts';
import { readHeader } from './header.ts';
import { type Stamp, stampOfValue } from './stamps.ts';

/** What the line does not say is null. */
export type ParsedLine = {
  readonly level: number | null;
  readonly stamp: Stamp | null;
  readonly pid: number | null;
  readonly host: string | null;
  /** A logger printed it, with a time or a level of its own. */
  readonly isLogged: boolean;
  readonly message: string;
};

type Role = keyof typeof recordKeys;
/** Each key, and the steps to it where it is nested. */
const keysOf = Object.fromEntries(
  Object.entries(recordKeys).map(([role, keys]) => [role, keys.split(' ').map((key) => [key, ...key.split('.')])]),
) as Record<Role, [key: string, ...steps: string[]][]>;

const levelKeys = keysOf.level.map(([key]) => key);
/** What every entry carries anyway. */
const envelopeKeys = new Set([...keysOf.time.map(([key]) => key), 'pid', 'hostname', 'v']);
const levelInJson = new RegExp(`"(?:${levelKeys.join('|')})": ?(?:"(\\w+)"|(\\d+))`);

/** The first key of that role whose value `read` can use, and what it makes of it. */
function pick<T>(record: Fields, role: Role, read: (value: unknown) => T | null | undefined): [string, T] | [] {
  for (const path of keysOf[role]) {
    let value = record[path[0]];
    if (value === undefined && path.length > 2) {
      value = record;
      for (let step = 1; value && step < path.length; step++) value = asFields(value)?.[path[step] as string];
    }
    const result = value === undefined ? null : read(exactValue(value));
    if (result !== null && result !== undefined) return [path[0], result];
  }
  return [];
}

function levelOfValue(value: unknown): number | undefined {
  if (typeof value === 'string') return levelWords.get(value.toLowerCase());
  return typeof value === 'number' ? numberedLevels[Math.floor(value / 10) - 1] : undefined;
}

function asText(value: unknown): string | null {
  return typeof value === 'string' ? value : null;
}

function readRecord(record: Fields, level: number | null | undefined, message: string): ParsedLine {
  const stamp = pick(record, 'time', stampOfValue)[1] ?? null;
  const [pid = null, host = null] = [pick(record, 'pid', asPid)[1], pick(record, 'host', asName)[1]];
  return { level: level ?? null, stamp, pid, host, isLogged: Boolean(level || stamp), message };
}

/** Null for a line that was cut, or is nested too deeply to be written out again. */
function parseJson(line: string): ParsedLine | null {
  const record = parseExactly(line);
  if (!record) return null;
  const [, level] = pick(record, 'level', levelOfValue);
  const [messageKey, text = ''] = pick(record, 'message', asText);
  const others: Record<string, unknown> = Object.create(null);
  for (const key in record) {
    if (key !== messageKey && !envelopeKeys.has(key) && !(level && levelKeys.includes(key))) others[key] = record[key];
  }
  try {
    const tail = stringifyExactly(others);
    // JSON escapes may have hidden control characters.
    const message = cleanText(tail === '{}' ? text.trimEnd() : text ? `${text.trimEnd()} ${tail}` : tail);
    return readRecord(record, level ?? parseText(text).level, message || line);
  } catch {
    return null;
  }
}

const logfmtStart = /^[\w.@-]+=/;
const pair = /(?<=^|[\s,;([{])([A-Za-z_@][\w.@-]*)=(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s"]*))/gs;

/** In `(order=7, try=2)` the comma and the bracket belong to the sentence. */
function withoutPunctuation(value: string): string {
  return value.replace(/[([{]/.test(value) ? /(?<=.)[,;:.]$/ : /(?:[)\]}]{1,3}[,;:.]?|(?<=.)[,;:.])$/, '');
}

/** The `key=value` pairs in a text. */
export function* pairsIn(text: string): Generator<[key: string, value: string]> {
  for (const [, key = '', quoted, singleQuoted, bare = ''] of text.matchAll(pair)) {
    const unescaped = quoted?.replace(/\\(["\\nt])/g, (_, sign) => (sign === 'n' ? '\n' : sign === 't' ? '  ' : sign));
    yield [key, unescaped ?? singleQuoted ?? withoutPunctuation(bare)];
  }
}

/** A line that is nothing but `key=value` pairs begins with one. Null for any other. */
export function parseLogfmt(line: string): Fields | null {
  return logfmtStart.test(line) ? Object.fromEntries(pairsIn(line)) : null;
}

export function messageOfRecord(record: Fields): string | undefined {
  return pick(record, 'message', asText)[1];
}

function parseText(line: string): ParsedLine {
  const record = parseLogfmt(line);
  const logfmt = record && readRecord(record, pick(record, 'level', levelOfValue)[1], line);
  if (logfmt?.isLogged) return logfmt;
  const header = readHeader(line);
  let level = header?.level ?? null;
  if (level === null) {
    const text = line.slice(header?.end ?? 0, 400);
    const [, word] = /\blevel="?(\w+)/.exec(text) ?? [];
    level =
      levelOfValue(word) ?? (exceptionLine.test(text) ? levels.error : warningLine.test(text) ? levels.warning : null);
  }
  // "Error: …" is an exception more often than a logger's level.
  const isLogged = header !== null && !line.startsWith('Error');
  return { level, stamp: header?.stamp ?? null, pid: header?.pid ?? null, host: null, isLogged, message: line };
}

/** Reads one cleaned line. Text stays as it is. Of JSON, the message comes first and its other fields follow it. */
export function parseLine(line: string): ParsedLine {
  if (!line.startsWith('{')) return parseText(line);
  const parsed = parseJson(line);
  if (parsed) return parsed;
  const [, word, number] = levelInJson.exec(line.slice(0, 400)) ?? [];
  const level = levelOfValue(number ? Number(number) : word) ?? null;
  return { level, stamp: null, pid: null, host: null, isLogged: level !== null, message: line };
}
