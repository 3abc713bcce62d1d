// biome-ignore-all lint/suspicious/noControlCharactersInRegex: finding them is this file's job

const suspect = /[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/;
/** Control sequences, string commands (titles, clipboard) up to their end or the line's, then two-byte escapes. */
const sequences =
  /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)?|\x1b[ -/]*[0-~]/g;
/** Controls, and the marks that reverse the direction of text. */
const controls = /[\0-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

const maxNameLength = 256;
export const maxTextLength = 65_536;

function cut(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const kept = text.slice(0, limit).replace(/[\ud800-\udbff]$/, '');
  // A slice keeps its whole parent string alive; the copy lets it go.
  return structuredClone(`${kept}… [${text.length - kept.length} more characters cut]`);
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
