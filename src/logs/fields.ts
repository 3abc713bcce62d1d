import { recordKeys } from '../process/output/formats.ts';
import { pairsIn, parseLogfmt } from '../process/output/parse.ts';
import { cleanName, cleanText } from '../text/clean.ts';
import { exactValue, parseExactly, stringifyExactly } from '../text/exact-json.ts';
import { asFields, type Fields } from '../text/wire.ts';

/*
 * Fields are read from a message when they are wanted. So they cost nothing to keep, and the entries of
 * every source have them.
 */

/** A number that JavaScript would change is the text of its digits. A list is its JSON text. */
export type FieldValue = string | number | boolean | null;

const maxFields = 200;
const maxDepth = 6;
/** How many places are tried as the start of a JSON object. */
const maxObjects = 4;

const mayHaveFields = /[={\n]/;
const objectStart = /(?<=^|\s)\{\s*"/g;
const stringOrBrace = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}]/gs;
/** As Node prints an object on one line, and as pino-pretty prints one field a line. */
const printedPair = /(?:[{,] |\n {4})(\w+): (?:'([^'\n]*)'|"([^"\n]*)"|(-?[\d.]+|true|false))(?=,| \}|\n|$)/g;
const envelopeKeys = new Set([recordKeys.level, recordKeys.message, recordKeys.time].join(' ').split(' '));

function endOfObject(text: string, start: number): number {
  let depth = 0;
  stringOrBrace.lastIndex = start;
  for (let token = stringOrBrace.exec(text); token; token = stringOrBrace.exec(text)) {
    if (token[0] === '{') depth++;
    else if (token[0] === '}' && --depth === 0) return stringOrBrace.lastIndex;
  }
  return text.length;
}

/** The JSON objects in a message, and its text without them. */
function takeObjects(message: string): { objects: Fields[]; text: string } {
  const objects: Fields[] = [];
  let [text, from, tries] = ['', 0, 0];
  for (const { index } of message.matchAll(objectStart)) {
    if (index < from) continue;
    if (tries++ === maxObjects) break;
    const end = endOfObject(message, index);
    const json = message.slice(index, end);
    // Laravel leaves the line feeds of a stack trace unescaped.
    const object = parseExactly(json) ?? (json.includes('\n') ? parseExactly(json.replaceAll('\n', '\\n')) : null);
    if (!object) continue;
    objects.push(object);
    text += message.slice(from, index);
    from = end;
  }
  return { objects, text: text + message.slice(from) };
}

function flatten(object: Fields, prefix: string, depth: number, into: Map<string, FieldValue>): void {
  for (const [key, raw] of Object.entries(object)) {
    if (into.size >= maxFields) return;
    const [name, value] = [prefix + cleanName(key), exactValue(raw)];
    const nested = asFields(value);
    if (nested && depth < maxDepth) flatten(nested, `${name}.`, depth + 1, into);
    else if (typeof value === 'string') into.set(name, cleanText(value));
    else into.set(name, typeof value === 'object' && value !== null ? jsonOf(value) : (value as FieldValue));
  }
}

function jsonOf(value: object): string {
  try {
    return cleanText(stringifyExactly(value));
  } catch {
    return '(nested too deeply to show)';
  }
}

/** A message's JSON and `key=value` fields. A nested key is written with dots: `context.jobId`. */
export function fieldsOf(message: string): Map<string, FieldValue> {
  const fields = new Map<string, FieldValue>();
  if (!mayHaveFields.test(message)) return fields;
  const { objects, text } = takeObjects(message);
  // Further down there may be source code, in a stack trace. .NET prints the message on the second line.
  const start = text.split('\n', 2).join('\n');
  const isLogfmt = parseLogfmt(start) !== null;
  for (const [key, value] of pairsIn(start)) {
    if (fields.size < maxFields && !(isLogfmt && envelopeKeys.has(key))) fields.set(key, value);
  }
  for (const [, key = '', ...values] of text.matchAll(printedPair)) {
    if (fields.size < maxFields) fields.set(key, values.find((value) => value !== undefined) ?? '');
  }
  for (const object of objects) flatten(object, '', 1, fields);
  return fields;
}

/** Matches a key however its words are joined, and at the end of a nested one: `jobId`, `job_id`, `context.jobId`. */
export function keyPattern(key: string): string {
  const letters = [...key.replace(/[_-]/g, '')];
  return letters.map((letter) => (/\w/.test(letter) ? letter : `\\${letter}`)).join('[_-]?');
}
