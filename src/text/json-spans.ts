/*
 * Finds values inside JSON text without rebuilding them: parsing and printing a payload
 * would round its big integers and turn 1.0 into 1.
 */

export type Span = {
  /** Null in an array. */
  readonly key: string | null;
  readonly start: number;
  readonly end: number;
};

/** Just past the closing quote of the string that opens at `start`. */
export function endOfString(json: string, start: number): number {
  for (let quote = json.indexOf('"', start + 1); quote >= 0; quote = json.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (json[quote - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return json.length;
}

/** The members of the object or array that begins at `start`; none for any other value. `json` must be valid. */
export function members(json: string, start: number = json.search(/\S/)): Span[] {
  const spans: Span[] = [];
  if (json[start] !== '{' && json[start] !== '[') return spans;
  const marks = /["{}[\],:]/g;
  let from = start + 1;
  let key: string | null = null;
  let depth = 0;
  marks.lastIndex = from;
  for (let mark = marks.exec(json); mark; mark = marks.exec(json)) {
    const { 0: sign, index } = mark;
    if (sign === '"') marks.lastIndex = endOfString(json, index);
    else if (sign === '{' || sign === '[') depth++;
    else if (depth > 0) depth -= sign === '}' || sign === ']' ? 1 : 0;
    else {
      const text = json.slice(from, index).trimStart();
      const begin = index - text.length;
      from = index + 1;
      if (sign === ':') key = JSON.parse(text);
      else if (text !== '') spans.push({ key, start: begin, end: begin + text.trimEnd().length });
      if (sign === '}' || sign === ']') break;
    }
  }
  return spans;
}

/** Where a key is repeated the last one counts, as it does for a parser. */
export function member(spans: readonly Span[], key: string): Span | undefined {
  return spans.findLast((span) => span.key === key);
}
