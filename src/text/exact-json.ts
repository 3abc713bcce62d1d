import { type Fields, parseFields } from './wire.ts';

/* JSON.parse rounds long numbers and turns 1.10 into 1.1. Here such a number travels as a marked string. */

const mark = '\0#';
const escapedMark = String.raw`\u0000#`;
const mayChange = /[:,[]\s*-?(?:\d{16}|\d+\.(?:\d*0\b|\d{7})|[\d.]+[eE])/;
const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** A JSON object whose numbers keep their digits. Read its values with `exactValue`. */
export function parseExactly(json: string): Fields | null {
  const fields = parseFields(json);
  if (!fields || !mayChange.test(json)) return fields;
  const keep = (token: string): string =>
    token[0] === '"' || String(Number(token)) === token ? token : `"${escapedMark}${token}"`;
  return parseFields(json.replace(stringOrNumber, keep));
}

/** A number that JavaScript would change is given as the text of its digits. */
export function exactValue(value: unknown): unknown {
  return typeof value === 'string' && value.startsWith(mark) ? value.slice(mark.length) : value;
}

export function stringifyExactly(value: unknown): string {
  const json = JSON.stringify(value);
  return json.includes(escapedMark) ? json.replace(/(?<!\\)"\\u0000#([\d.eE+-]+)"/g, '$1') : json;
}
