import { endOfString } from '../../text/json-spans.ts';

/** Most workers serve one or two queues. */
const longestList = 1000;
const numberHere = /-?\d[\d.e+-]*/iy;

function numberAt(json: string, start: number): number | null {
  numberHere.lastIndex = start;
  return numberHere.test(json) ? Number(json.slice(start, numberHere.lastIndex)) : null;
}

function pickFields(json: string, params: Record<string, unknown>): string | null {
  const hasEscapes = json.includes('\\');
  let method = '';
  let depth = 0;
  let previous = '';
  let text = '';
  let isInParams = false;
  let list: string[] | null = null;
  for (let at = 0; at < json.length; at++) {
    const sign = json[at] as string;
    if (sign.charCodeAt(0) <= 32) continue;
    const key = previous === ':' ? text : null;
    if (sign === '"') {
      const end = hasEscapes ? endOfString(json, at) : json.indexOf('"', at + 1) + 1 || json.length;
      text = hasEscapes ? JSON.parse(json.slice(at, end)) : json.slice(at + 1, end - 1);
      at = end - 1;
      if (list && depth === 3 && list.length < longestList) list.push(text);
    }
    if (key !== null && depth === 1) {
      isInParams = key === 'params';
      if (key === 'method' && sign === '"') method = text;
    } else if (key !== null && depth === 2 && isInParams && Object.hasOwn(params, key)) {
      list = sign === '[' ? [] : null;
      params[key] = list ?? (sign === '"' ? text : numberAt(json, at));
    }
    if (sign === '{' || sign === '[') depth++;
    else if ((sign === '}' || sign === ']') && --depth < 3) list = null;
    previous = sign;
  }
  return depth === 0 && previous === '}' ? method : null;
}

/**
 * Gives the method of a JSON-RPC notification, or null for a malformed one, and fills in the fields that `params`
 * already has: with a text, a number or a list of texts, and with null for any other value.
 *
 * Perl writes the keys of every message in another order, and V8 makes a new hidden class for each order. On such a
 * stream JSON.parse takes four to seven times as long as this, and more than all the rest of taking a message in.
 */
export function readNotification(json: string, params: Record<string, unknown>): string | null {
  try {
    return pickFields(json, params);
  } catch {
    return null;
  }
}
