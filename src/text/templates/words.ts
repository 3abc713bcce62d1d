/** Stands in a template for what differs from line to line. */
export const wildcard = '<*>';

/** A line as words. `gaps[i]` is the text ahead of `words[i]`, and the last gap follows the last word. */
export type Words = { readonly words: readonly string[]; readonly gaps: readonly string[] };

/** Only this much of a text's first line decides its template. */
export const maxCharacters = 1000;

const runWithDigit = /(?<![\w./-])[A-Za-z_./-]*\d[\w./-]*/g;
const dayOrMonth =
  /\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +(?:0 )?)?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +0\b/g;
const unit = /\b0 ?(?:[KMGT]i?B|[kK]b|B|[mµun]?s|secs?|min|[AP]M|UTC|GMT)\b/g;
/** "2048 bytes (2 KB)" says the same thing twice, and only sometimes. */
const restatedAmount = / \(0\)/g;
/** A URL, a path with a query, or a host with a port. */
const address = /(?<![\w./-])(?:[a-z]+:\/\/[^\s"'<>)\]]*|\/[\w./-]*\?[^\s"'<>)\]]*|[\w-]+\.[\w.-]+:\d+)/g;
const mayHoldAddress = /:[\d/]|\?/;
/** An empty value after "=" counts as a word. */
const word = /(?:[^\s=,;:|()[\]{}<>"'`]|(?<=\w)'(?=\w)|(?<=\w)::(?=\w))+|(?<=\w=)(?=[\s,;]|$)/g;
const valueShapes = [
  /0/,
  /^(?:|[Tt]rue|[Ff]alse|null|nil|None)$/,
  // A path, a mail address, a host name, a hexadecimal id.
  /^[~.]*[/\\].|[/\\].+[/\\]/,
  /.@.+\../,
  /^[a-z-]+(?:\.[a-z-]+)*\.(?:com|net|org|edu|gov|io|dev|local|internal|[a-z]{2})\.?$/,
  /^[a-f]{8,}$/i,
];
const value = new RegExp(valueShapes.map(({ source }) => source).join('|'));
const bracket = /[()[\]{}"]/;
const letter = /\p{L}/u;

/** Splits a text's first line into words, with a wildcard for each run of numbers, ids, paths and addresses. */
export function wordsOf(text: string): Words {
  const lineEnd = text.indexOf('\n');
  const firstLine = text.slice(0, Math.min(maxCharacters, lineEnd < 0 ? text.length : lineEnd));
  const line = (mayHoldAddress.test(firstLine) ? firstLine.replace(address, '0') : firstLine)
    .replace(runWithDigit, '0')
    .replace(dayOrMonth, '0')
    .replace(unit, '0')
    .replace(restatedAmount, '');
  const words: string[] = [];
  const gaps: string[] = [];
  let end = 0;
  let shown = '';
  word.lastIndex = 0;
  for (let match = word.exec(line); match; match = word.exec(line)) {
    const { 0: found, index } = match;
    if (found === '') word.lastIndex++;
    const isValue = found === '0' || value.test(found);
    if (!isValue && !letter.test(found)) continue;
    const gap = line.slice(end, index);
    end = index + found.length;
    if (isValue && words.at(-1) === wildcard) {
      // A run of values is one word, but its brackets are still shown.
      if (bracket.test(gap)) shown += gap + wildcard;
      continue;
    }
    words.push(isValue ? wildcard : found);
    gaps.push(shown + gap);
    shown = '';
  }
  return { words, gaps: [...gaps, shown + line.slice(end)] };
}

/** 3 for a digit, 1 for what else a name or a number may hold. */
const kinds = Uint8Array.from({ length: 256 }, (_, code) => {
  const character = String.fromCharCode(code);
  return /\d/.test(character) ? 3 : Number(/[\w./-]/.test(character));
});

/** Bytes are quicker to go through than a string's characters. */
const bytes = Buffer.alloc(3 * maxCharacters + 1);

/**
 * A 53-bit hash that leaves out each name or number that holds a digit, as `wordsOf` does.
 * It costs a tenth as much, so lines that differ only in their numbers are split into words once.
 */
export function hashWithoutNumbers(text: string): number {
  bytes[bytes.write(text.slice(0, maxCharacters))] = 10;
  let first = 1;
  let second = 1;
  let run = 0;
  let runKinds = 0;
  for (let at = 0; ; at++) {
    const code = bytes[at] as number;
    const kind = kinds[code] as number;
    if (kind !== 0) {
      run = Math.imul(run ^ code, 0x01000193);
      runKinds |= kind;
      continue;
    }
    const piece = (runKinds === 3 ? 0x5bd1e995 : Math.imul(run, 0x85ebca6b)) ^ code;
    first = Math.imul(first ^ piece ^ (first >>> 15), 0x2c1b3c6d);
    second = Math.imul(second + piece + (second >>> 13), 0x297a2d39);
    if (code === 10) break;
    run = 0;
    runKinds = 0;
  }
  return (second >>> 11) * 2 ** 32 + (first >>> 0);
}
