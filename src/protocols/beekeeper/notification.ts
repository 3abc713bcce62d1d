import { endOfString } from '../../text/json-spans.ts';

/** Most workers serve one or two queues. */
const longestList = 1000;
const [quote, colon, openList, closeList, openObject, closeObject] = Buffer.from('":[]{}');
const numberHere = /-?\d[\d.e+-]*/iy;

function numberAt(json: string, start: number): number | null {
  numberHere.lastIndex = start;
  return numberHere.test(json) ? Number(json.slice(start, numberHere.lastIndex)) : null;
}

/** The keys that are wanted, by their length. So no key has to be cut from the text, hashed and looked up. */
type Keys = readonly (readonly string[])[];

function byLength(keys: readonly string[]): Keys {
  const longest = Math.max(...keys.map(({ length }) => length));
  return Array.from({ length: longest + 1 }, (_, length) => keys.filter((key) => key.length === length));
}

const outerKeys = byLength(['method', 'params']);

function keyAt(json: string, start: number, end: number, keys: Keys): string | null {
  if (end - start >= keys.length) return null;
  for (const key of keys[end - start] ?? []) if (json.startsWith(key, start)) return key;
  return null;
}

function pickFields(json: string, params: Record<string, unknown>, keys: Keys): string | null {
  const hasEscapes = json.includes('\\');
  let method = '';
  let depth = 0;
  let previous = 0;
  let key: string | null = null;
  let isInParams = false;
  let list: string[] | null = null;
  for (let at = 0; at < json.length; at++) {
    const sign = json.charCodeAt(at);
    if (sign <= 32) continue;
    const isValue = previous === colon;
    const isWanted = isValue && key !== null && depth === 2 && isInParams;
    if (isValue && depth === 1) isInParams = key === 'params';
    if (sign === quote) {
      const end = hasEscapes ? endOfString(json, at) : json.indexOf('"', at + 1) + 1 || json.length;
      const unescaped: string | null = hasEscapes ? JSON.parse(json.slice(at, end)) : null;
      const isListed = list !== null && depth === 3 && list.length < longestList;
      if (isWanted || isListed || (isValue && depth === 1 && key === 'method')) {
        const text = unescaped ?? json.slice(at + 1, end - 1);
        if (isListed) list?.push(text);
        else if (isWanted) params[key as string] = text;
        else method = text;
      } else if (!isValue && depth <= 2) {
        const known = depth === 1 ? outerKeys : keys;
        key = unescaped === null ? keyAt(json, at + 1, end - 1, known) : keyAt(unescaped, 0, unescaped.length, known);
      }
      at = end - 1;
    } else if (isWanted) {
      list = sign === openList ? [] : null;
      params[key as string] = list ?? numberAt(json, at);
    }
    if (sign === openObject || sign === openList) depth++;
    else if ((sign === closeObject || sign === closeList) && --depth < 3) list = null;
    previous = sign;
  }
  return depth === 0 && previous === closeObject ? method : null;
}

/**
 * Gives the method of a JSON-RPC notification, or null for a malformed one, and fills in its fields of `params`: with
 * a text, a number or a list of texts, and with null for any other value.
 */
export type NotificationReader = (json: string, params: Record<string, unknown>) => string | null;

/**
 * Perl writes the keys of every message in another order, and V8 makes a new hidden class for each order. On such a
 * stream JSON.parse takes four to seven times as long as this, and more than all the rest of taking a message in.
 */
export function notificationReader(fields: readonly string[]): NotificationReader {
  const keys = byLength(fields);
  return (json, params) => {
    try {
      return pickFields(json, params, keys);
    } catch {
      return null;
    }
  };
}
