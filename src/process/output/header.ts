import { anyOf, formatLevels, levelWords, pidFormats, textFormats, writerPrefixes } from './formats.ts';
import { readStamp, type Stamp } from './stamps.ts';

/** What a logger prints ahead of the message on a line of text. */
export type Header = {
  readonly stamp: Stamp | null;
  readonly level: number | null;
  readonly pid: number | null;
  /** Where the message begins. */
  readonly end: number;
};

/** Further on, a time or a level is part of the message. */
const maxHeaderLength = 300;
const maxParts = 12;

const anyFormat = anyOf(...textFormats);
const anyPrefix = anyOf(...writerPrefixes);
const separator = /(?:[\s|]|[-:]+(?=\s))*/y;
/** A word that may be a level, with its brackets and the sign after it. */
const levelPart = /([[<(]\s*)?([A-Za-z]{3,11})(?:\s*[\]>)]|(?=(:|\s*\||\s-\s|\s\s)|[\s[]|$))/y;
/** Something in brackets, or a word with a digit, a sign or a second capital in it: no part of a sentence. */
const tagPart =
  /\[[^[\]]*(?:\[[^\]]*\][^[\]]*)?\]|[A-Za-z]*[\d.:=_/#@$-][^\s|]*|\w+(?= +[-|:] |\|)|[A-Z][a-z]+[A-Z]\w*/y;
const wordPart = /[A-Za-z]+(?=\s)/y;
/** After the level: a pid, threads, a logger's name, a place in the source. */
const trailingTags =
  /:?\s*(?:\(\S+(?: on \S+)?\): |\d+ --- |\[\d+\] |(?:\w+=\S+ )+\w+=\S+: |\S+\.go:\d+\s+|\|\S+\|)?(?:(?:\[[^\]]*\] *){0,2}(?:\| )?[\w.$:<>]+ +[-:] +|\[[^\]]*\] [\w$]+\.[\w.$]+: )?(?:[-|] +)?/y;

function endOf(regex: RegExp, text: string, at: number): number {
  regex.lastIndex = at;
  return regex.test(text) ? regex.lastIndex : at;
}

function readKnownFormat(text: string): Header | null {
  if (!anyFormat.test(text)) return null;
  for (const format of textFormats) {
    const match = format.exec(text);
    if (!match) continue;
    const { time, level = '', pid } = match.groups ?? {};
    return {
      stamp: time ? readStamp(time, Number(/^[A-Z]\d/.test(time))) : null,
      level: formatLevels[level] ?? levelWords.get(level.toLowerCase()) ?? null,
      pid: pid ? Number(pid) : null,
      end: match[0].length,
    };
  }
  return null;
}

/** A level is in capitals or in brackets, or is set off by a sign. "error" in a sentence is none of these. */
function readLevel(text: string, at: number, needsCapitals: boolean): number | undefined {
  levelPart.lastIndex = at;
  const match = levelPart.exec(text);
  if (!match) return undefined;
  const { 1: bracket, 2: word = '', 3: sign } = match;
  const level = levelWords.get(word.toLowerCase());
  return level && (word === word.toUpperCase() || (!needsCapitals && (bracket || sign))) ? level : undefined;
}

/** Finds a time and a level among the tags at the start of a line. Null when it has neither. */
export function readHeader(line: string): Header | null {
  const text = line.slice(0, maxHeaderLength);
  const known = readKnownFormat(text);
  if (known) return known;
  const isIndented = text[0] === ' ';
  let stamp: Stamp | null = null;
  let level: number | undefined;
  let end = 0;
  // One bare word may follow the time, as a logger's or a thread's name does.
  let words = 0;
  for (let at = 0, parts = 0; parts < maxParts && !(stamp && level); parts++) {
    at = endOf(separator, text, at);
    const time: ReturnType<typeof readStamp> = stamp ? null : readStamp(text, text[at] === '[' ? at + 1 : at);
    const found = time || level ? undefined : readLevel(text, at, isIndented || words > 0);
    if (time) {
      stamp = time;
      end = at = time.end + Number(text[time.end] === ']');
    } else if (found) {
      level = found;
      end = at = levelPart.lastIndex;
      // What follows "error:" is the message, even if it begins with a time.
      if (text[at] === ':') break;
    } else {
      if (isIndented && !stamp) break;
      let next = endOf(tagPart, text, at);
      if (next === at && stamp && words++ === 0) next = endOf(wordPart, text, at);
      // Ahead of a time there are only brackets, so that "due: 2027-01-31 03:00" is no header.
      if (next === at || (level && text[at] !== '[')) break;
      if (!stamp && text[at] !== '[' && readStamp(text, endOf(separator, text, next))) break;
      at = next;
    }
  }
  if (!stamp && !level) return null;
  end = level ? endOf(trailingTags, text, end) : endOf(separator, text, end);
  const pid = pidFormats.exec(text.slice(0, end))?.findLast(Boolean);
  return { stamp, level: level ?? null, pid: pid ? Number(pid) : null, end };
}

/** What a collector has put ahead of a line. */
export type WriterPrefix = {
  readonly text: string;
  readonly writer: string;
  readonly stamp: Stamp | null;
  readonly pid: number | null;
  readonly host: string | null;
};

export function readWriterPrefix(line: string): WriterPrefix | undefined {
  if (!anyPrefix.test(line)) return undefined;
  for (const format of writerPrefixes) {
    const match = format.exec(line);
    if (!match) continue;
    const { writer, time, pid, host = null } = match.groups ?? {};
    if (host && levelWords.has(host)) return undefined;
    const stamp = time ? readStamp(time) : null;
    return { text: match[0], writer: `${host} ${writer} ${pid}`, stamp, pid: pid ? Number(pid) : null, host };
  }
  return undefined;
}
