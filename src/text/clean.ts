// biome-ignore-all lint/suspicious/noControlCharactersInRegex: finding them is this file's job

const suspect = /[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/;
/** Control sequences, string commands (titles, clipboard) up to their end or the line's, then two-byte escapes. */
const sequences =
  /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)?|\x1b[ -/]*[0-~]/g;
/** Controls, and the marks that reverse the direction of text. */
const controls = /[\0-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

const maxNameLength = 256;
export const maxTextLength = 65_536;

const cutMark = /… \[(\d{1,15}) more characters cut\]$/;

/** Ends the start of a text with a count of the characters that followed. Half an emoji goes with those. */
export function markCut(start: string, following: number): string {
  const kept = start.replace(/[\ud800-\udbff]$/, '');
  // A slice keeps its whole parent string alive; the copy lets it go.
  return structuredClone(`${kept}… [${following + start.length - kept.length} more characters cut]`);
}

/** Text may have been cut before it was sent, and the count must then stay true. */
function cut(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const [mark = '', cutBefore = 0] = cutMark.exec(text.slice(-50)) ?? [];
  const excess = text.length - mark.length - limit;
  return excess > 0 ? markCut(text.slice(0, limit), excess + Number(cutBefore)) : text;
}

/** Makes text from the wire safe to print. Line feeds stay; past `limit` it is cut, and says so. */
export function cleanText(text: string, limit: number = maxTextLength): string {
  const short = cut(text, limit);
  if (!suspect.test(short)) return short;
  return short.replace(sequences, '').replace(/\r\n?/g, '\n').replaceAll('\t', '  ').replace(controls, '\ufffd');
}

/** As `cleanText`, for a name or a reason that must stay on one line. */
export function cleanName(text: string, limit: number = maxNameLength): string {
  if (text.length <= limit && !suspect.test(text)) return text;
  return cleanText(text, limit).replaceAll('\n', ' ');
}
