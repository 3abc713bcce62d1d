import { createScanner, type JSONScanner } from 'jsonc-parser';
import { asFields, parseFields } from '../../text/wire.ts';

/** Values of jsonc-parser's SyntaxKind, which is a const enum and so cannot be imported. */
const tokens = {
  openBrace: 1,
  closeBrace: 2,
  openBracket: 3,
  closeBracket: 4,
  colon: 6,
  string: 10,
  number: 11,
  unknown: 16,
  end: 17,
} as const;

/** The scanner joins a text piece by piece, which takes much memory for one with millions of escapes. */
const longestScanned = 100_000;

function readValue(token: number, scanner: JSONScanner): unknown {
  if (token === tokens.string) return scanner.getTokenValue();
  if (token === tokens.number) return Number(scanner.getTokenValue());
  return token === tokens.openBracket ? [] : null;
}

function parse(json: string, params: Record<string, unknown>): string | null {
  const message = parseFields(json);
  Object.assign(params, asFields(message?.params));
  return message && (typeof message.method === 'string' ? message.method : '');
}

/**
 * Gives the method of a JSON-RPC notification, or null for a malformed one, and fills in the fields that `params`
 * already has. Only texts, numbers and lists of texts are sure to be read.
 *
 * Perl writes the keys of every message in another order. V8 makes a new hidden class for each order, so that
 * JSON.parse takes several times as long on a stream of them, and most of the CPU of watching a large fleet.
 */
export function readNotification(json: string, params: Record<string, unknown>): string | null {
  if (json.length > longestScanned) return parse(json, params);
  const scanner = createScanner(json, true);
  let method = '';
  let depth = 0;
  let previous = 0;
  let text = '';
  let isInParams = false;
  let list: unknown[] | null = null;
  for (let token: number = scanner.scan(); token !== tokens.end; previous = token, token = scanner.scan()) {
    if (token === tokens.unknown || scanner.getTokenError() !== 0) return null;
    if (previous === tokens.colon && depth === 1) {
      isInParams = text === 'params';
      if (text === 'method' && token === tokens.string) method = scanner.getTokenValue();
    } else if (previous === tokens.colon && depth === 2 && isInParams && Object.hasOwn(params, text)) {
      const value = readValue(token, scanner);
      params[text] = value;
      if (Array.isArray(value)) list = value;
    }
    if (token === tokens.string) {
      text = scanner.getTokenValue();
      if (list && depth === 3) list.push(text);
    } else if (token === tokens.openBrace || token === tokens.openBracket) depth++;
    else if ((token === tokens.closeBrace || token === tokens.closeBracket) && --depth < 3) list = null;
  }
  return depth === 0 && previous === tokens.closeBrace ? method : null;
}
