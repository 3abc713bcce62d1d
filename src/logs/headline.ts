import type { LogEntry } from '../model/log-entry.ts';
import { exceptionLine, headerOnlyLine, traceOpeners } from '../process/output/formats.ts';
import { readHeader, readWriterPrefix } from '../process/output/header.ts';
import { messageOfRecord, parseLogfmt } from '../process/output/parse.ts';
import { fieldsOf } from './fields.ts';

const errorKeys = ['error', 'err', 'error.message', 'err.message'];
const mayHaveErrorField = /\berr(?:or)?["=]/;
/** Monolog prints `[]` where it has no fields. */
const jsonTail = / +(?:\{ ?".*|\[\] \[\])$/;
const trailingPairs = /(?<![\s,])(?:\s+[\w.@-]+=(?:"(?:[^"\\]|\\.)*"|[^\s"]*))+$/;
const maxLength = 1000;

/** The line that says what happened: the first, unless that only announces a trace or names a logger. */
function mainLine(message: string): string {
  const end = message.indexOf('\n');
  if (end < 0) return message;
  const first = message.slice(0, end);
  const rest = (): string[] => message.slice(end + 1).split('\n');
  if (traceOpeners.some(({ regex, until }) => until && regex.test(first))) {
    return rest().findLast((line) => exceptionLine.test(line)) ?? first;
  }
  const isHeaderOnly = headerOnlyLine.test(first) || readHeader(first)?.end === first.length;
  return isHeaderOnly ? (rest()[0] as string).trim() : first;
}

/** What a message says, on one line, without the logger's time, level and tags or its JSON fields. */
function bodyOf(message: string): string {
  const line = mainLine(message.slice(readWriterPrefix(message)?.text.length)).slice(0, maxLength);
  const record = parseLogfmt(line);
  const text = record && messageOfRecord(record);
  if (text) return text;
  const header = line.startsWith('Error') ? null : readHeader(line);
  const body = line.slice(header?.end ?? 0) || line;
  return body.replace(jsonTail, '');
}

/** The text by which entries are grouped. An error field is part of it, since "job failed" alone has many causes. */
export function headlineOf(message: string): string {
  const body = bodyOf(message);
  if (!mayHaveErrorField.test(message) || mayHaveErrorField.test(body)) return body;
  const fields = fieldsOf(message);
  const error = errorKeys.map((key) => fields.get(key)).find((value) => typeof value === 'string');
  return error && !body.includes(error) ? `${body}: ${error}` : body;
}

/** For a screen that puts the message ahead of its fields. */
export function splitFields({ message }: Pick<LogEntry, 'message'>): { text: string; fields: [string, string][] } {
  const body = bodyOf(message);
  const fields = [...fieldsOf(message)].map(([key, value]): [string, string] => [key, String(value)]);
  return { text: body.replace(trailingPairs, ''), fields };
}
