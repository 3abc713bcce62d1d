import meow from 'meow';
import { UsageError } from '../errors.ts';
import { cleanName } from '../text/clean.ts';
import { suggestion } from '../text/suggest.ts';
import type { Command, Flag, Flags, Invocation } from './command.ts';
import { flagName, spellings } from './flags.ts';

/** Leads each value on its way through meow, which drops an empty one and strips the quotes from a quoted one. */
const valueMark = ':';

function parseValue(name: string, flag: Flag, text: string): string | number {
  if (text === '') throw new UsageError(`${name} needs a value${flag.value ? `: ${name} ${flag.value}` : ''}`);
  if (flag.choices && !flag.choices.includes(text)) throw new UsageError(`${name} takes ${flag.choices.join(', ')}`);
  if (flag.type === 'string') return text;
  const { min = 0, max = 1_000_000_000, whole } = flag;
  const value = /^\d+(\.\d*)?$|^\.\d+$/.test(text) ? Number(text) : Number.NaN;
  if (value >= min && value <= max && (!whole || Number.isInteger(value))) return value;
  const range = flag.max === undefined ? `of ${min} or more` : `from ${min} to ${max}`;
  throw new UsageError(`${name} takes a ${whole ? 'whole ' : ''}number ${range}, not "${cleanName(text)}"`);
}

/**
 * Rewrites each flag as `--name=value`. Left to itself, meow would take "--no-yes" or "--yes false", read a
 * value that begins with a dash as another flag, and exit without a suggestion on an unknown one.
 */
function normalize(command: Command, args: readonly string[]): string[] {
  const known = new Map(
    Object.entries(command.flags).flatMap(([key, flag]) =>
      spellings(key, flag).map((word) => [word, { key, flag }] as const),
    ),
  );
  const pending = [...args];
  const words: string[] = [];
  for (let word = pending.shift(); word !== undefined; word = pending.shift()) {
    const [, typed, attached] = /^(--[^=]*)(?:=(.*))?$/s.exec(word) ?? /^(-.)(.+)?$/s.exec(word) ?? [];
    if (typed === undefined) {
      words.push(word);
      continue;
    }
    const { key, flag } = known.get(typed) ?? {};
    if (!key || !flag) {
      const hint =
        typed.length > 2 &&
        suggestion(
          typed,
          [...known.keys()].filter((name) => name.length > 2),
        );
      throw new UsageError(`unknown flag ${cleanName(typed)}${hint || `; see hivetop ${command.name} --help`}`);
    }
    if (flag.type !== 'boolean') {
      // "--service --yes" has lost its value, most often to an empty shell variable.
      const value = attached ?? (known.has(pending[0] ?? '') ? '' : pending.shift());
      words.push(`${flagName(key)}=${valueMark}${value ?? ''}`);
      continue;
    }
    if (attached !== undefined && typed.length > 2) throw new UsageError(`${typed} takes no value`);
    if (attached !== undefined) pending.unshift(`-${attached}`);
    words.push(`${flagName(key)}=true`);
  }
  return words;
}

/** Throws a UsageError that names the word at fault. */
export function parseInvocation(command: Command, args: readonly string[], rest: readonly string[]): Invocation<Flags> {
  const records = Object.entries(command.flags);
  const { input, flags: given } = meow({
    importMeta: import.meta,
    pkg: { name: 'hivetop' },
    argv: normalize(command, args),
    autoHelp: false,
    autoVersion: false,
    flags: Object.fromEntries(records.map(([key]) => [key, { type: 'string', isMultiple: true } as const])),
  });
  const flags = records.map(([key, flag]) => {
    const texts = given[key] ?? [];
    if (flag.type === 'boolean') return [key, texts.length > 0];
    const values = texts.map((text) => parseValue(flagName(key), flag, text.slice(valueMark.length)));
    if (values.length > 1 && !flag.multiple) throw new UsageError(`${flagName(key)} can be given only once`);
    return [key, flag.multiple ? values : (values[0] ?? flag.default)];
  });

  const verb = command.verbs ? (input.shift() ?? '') : '';
  if (command.verbs && !command.verbs.includes(verb)) {
    const hint = /^[\w-]+$/.test(verb) ? suggestion(verb, command.verbs) : '';
    throw new UsageError(`hivetop ${command.name} takes one of ${command.verbs.join(', ')}${hint}`);
  }
  return { flags: Object.fromEntries(flags), verb, operands: input, rest };
}
