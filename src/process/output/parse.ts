import { levels } from '../../model/log-entry.ts';
import { cleanText } from '../../text/clean.ts';
import { type Fields, parseFields } from '../../text/wire.ts';

type ParsedLine = {
  /** Null when the line does not say. */
  readonly level: number | null;
  readonly message: string;
};

const levelWords = new Map<string, number>([
  ...Object.entries(levels),
  ['emerg', levels.fatal],
  ['emergency', levels.fatal],
  ['panic', levels.fatal],
  ['crit', levels.critical],
  ['err', levels.error],
  ['severe', levels.error],
  ['warn', levels.warning],
  ['information', levels.info],
  ['verbose', levels.debug],
]);

const words = [...levelWords.keys()].join('|');
/** A level in capitals, in brackets or after "level=". "0 errors" is none. */
const levelInText = new RegExp(`\\b(${words.toUpperCase()})\\b|[[<](${words})[\\]>]|\\blevel="?(${words})\\b`);
/** "Warning:", "TypeError:", "Error [ERR_CODE]:", "PHP Fatal error:". */
const openingWord = /^(?:PHP )?(\w+)(?: error| \[\w+\])?:/;
/** Levels stand near the start; further on, the same words are part of the message. */
const prefixLength = 120;

function levelOfText(line: string): number | null {
  const prefix = line.slice(0, prefixLength);
  const match = levelInText.exec(prefix);
  const word = match ? (match[1] ?? match[2] ?? match[3]) : openingWord.exec(prefix)?.[1];
  if (word === undefined) return null;
  return levelWords.get(word.toLowerCase()) ?? (/(?:Error|Exception)$/.test(word) ? levels.error : null);
}

/** Pino and Bunyan count in tens from trace. */
const pinoLevels = [levels.trace, levels.debug, levels.info, levels.warning, levels.error, levels.fatal];
/** Names come ahead of `level`, which Monolog fills with numbers of its own. */
const levelKeys = ['level_name', 'levelname', 'severity', 'log.level', 'lvl', 'level'];
const levelInJson = new RegExp(`"(?:${levelKeys.join('|')})": ?(?:"(\\w+)"|(\\d+))`);
const messageKeys = ['msg', 'message', 'event'];
/** What every entry carries anyway. */
const envelopeKeys = ['time', 'timestamp', '@timestamp', 'ts', 'datetime', 'pid', 'hostname', 'v'];

function levelOfField(value: unknown): number | undefined {
  if (typeof value === 'string') return levelWords.get(value.toLowerCase());
  return typeof value === 'number' ? pinoLevels[Math.floor(value / 10) - 1] : undefined;
}

/** For a JSON line that was cut, or is nested too deeply to be written out again. */
function levelOfJsonText(line: string): number | null {
  const [, word = '', number] = levelInJson.exec(line.slice(0, prefixLength)) ?? [];
  return levelOfField(number ? Number(number) : word) ?? null;
}

function parseRecord(record: Fields): ParsedLine {
  const levelKey = levelKeys.find((key) => levelOfField(record[key]) !== undefined);
  const messageKey = messageKeys.find((key) => typeof record[key] === 'string');
  const fields = Object.entries(record).filter(
    ([key]) => key !== messageKey && !(levelKey && levelKeys.includes(key)) && !envelopeKeys.includes(key),
  );
  const text = messageKey ? String(record[messageKey]) : '';
  const tail = fields.length > 0 ? JSON.stringify(Object.fromEntries(fields)) : '';
  return {
    level: (levelKey ? levelOfField(record[levelKey]) : undefined) ?? null,
    // JSON escapes may have hidden control characters.
    message: cleanText(text && tail ? `${text} ${tail}` : text || tail),
  };
}

/** Reads the level and message of one cleaned line. A JSON line's other fields follow its message. */
export function parseLine(line: string): ParsedLine {
  if (!line.startsWith('{')) return { level: levelOfText(line), message: line };
  const record = parseFields(line);
  if (!record) return { level: levelOfJsonText(line) ?? levelOfText(line), message: line };
  try {
    const { level, message } = parseRecord(record);
    return { level, message: message || line };
  } catch {
    return { level: levelOfJsonText(line), message: line };
  }
}
