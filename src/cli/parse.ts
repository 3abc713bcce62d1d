import meow from 'meow';
import { UsageError } from '../errors.ts';
import { cleanName } from '../text/clean.ts';
import { suggestion } from '../text/suggest.ts';
import type { Command, Flag, Flags, Invocation } from './command.ts';
import { flagName, spellings } from './flags.ts';

function parseValue(name: string, flag: Flag, text: string): string | number {
  if (flag.choices && !flag.choices.includes(text)) throw new UsageError(`${name} takes ${flag.choices.join(', ')}`);
  if (flag.type === 'string') return text;
  const { min = 0, max = 1_000_000_000, whole } = flag;
  const value = /^\d+(\.\d*)?$|^\.\d+$/.test(text) ? Number(text) : Number.NaN;
  if (value >= min && value <= max && (!whole || Number.isInteger(value))) return value;
  const range = flag.max === undefined ? `of ${min} or more` : `from ${min} to ${max}`;
  throw new UsageError(`${name} takes a ${whole ? 'whole ' : ''}number ${range}, not "${cleanName(text)}"`);
}

/** The flags that a word names: `-ya` is two, and in `-n20` the digits are a value. */
function flagsIn(word: string): { typed: string; attached: string | undefined }[] {
  const [, long, letters = '', attached] = /^(?:(--[^=]*)|-([^\d.=?]+))(?:=?(.+)|=)?$/s.exec(word) ?? [];
  const names = long ? [long] : [...letters].map((letter) => `-${letter}`);
  return names.map((typed, at) => ({
    typed,
    attached: at < names.length - 1 ? undefined : (attached ?? (word.endsWith('=') ? '' : undefined)),
  }));
}

/** Refuses what meow would pass over in silence: an unknown or repeated flag, a lost value, `--yes=false`. */
function checkFlags(command: Command, args: readonly string[]): void {
  const known = new Map(
    Object.entries(command.flags).flatMap(([key, flag]) => spellings(key, flag).map((word) => [word, flag] as const)),
  );
  const seen = new Set<Flag>();
  for (const [at, word] of args.entries()) {
    for (const [place, { typed, attached }] of flagsIn(word).entries()) {
      const flag = known.get(typed);
      if (!flag) {
        const hint =
          typed.length > 2 &&
          suggestion(
            typed,
            [...known.keys()].filter((name) => name.length > 2),
          );
        throw new UsageError(`unknown flag ${cleanName(typed)}${hint || `; see hivetop ${command.name} --help`}`);
      }
      if (flag.type === 'boolean') {
        if (attached !== undefined) throw new UsageError(`${typed} takes no value`);
        continue;
      }
      // "--service --yes" has lost its value, most often to an empty shell variable.
      const next = place === flagsIn(word).length - 1 && !/^-./.test(args[at + 1] ?? '') ? args[at + 1] : undefined;
      if (!(attached ?? next)) throw new UsageError(`${typed} needs a value: ${typed}=${flag.value ?? 'VALUE'}`);
      if (seen.has(flag) && !flag.multiple) throw new UsageError(`${typed} can be given only once`);
      seen.add(flag);
    }
  }
}

/** In `--at -10m` the second word is a value, since no flag is a digit. */
function attachNegatives(typed: readonly string[]): string[] {
  const isValue = (at: number): boolean => /^-\d/.test(typed[at] ?? '') && /^--[\w-]+$/.test(typed[at - 1] ?? '');
  return typed.flatMap((word, at) => (isValue(at) ? [] : isValue(at + 1) ? `${word}=${typed[at + 1]}` : word));
}

/** Throws a UsageError that names the word at fault. */
export function parseInvocation(
  command: Command,
  typed: readonly string[],
  rest: readonly string[],
): Invocation<Flags> {
  const args = attachNegatives(typed);
  checkFlags(command, args);
  const records = Object.entries(command.flags);
  const { input, flags: given } = meow({
    importMeta: import.meta,
    pkg: { name: 'hivetop' },
    // meow strips the quotes from --match="a", but not from a value that is a word of its own.
    argv: args.flatMap((word) => /^(--?[^=]+)=(["'].*)$/s.exec(word)?.slice(1) ?? word),
    autoHelp: false,
    autoVersion: false,
    flags: Object.fromEntries(
      records.map(([key, { type, short, aliases = [], multiple = false }]) => [
        key,
        {
          type: type === 'boolean' ? type : 'string',
          shortFlag: short,
          aliases: [...aliases],
          isMultiple: multiple,
        } as const,
      ]),
    ),
  });
  const flags = records.map(([key, flag]) => {
    if (flag.type === 'boolean') return [key, given[key]];
    const values = [given[key] ?? []].flat().map((text) => parseValue(flagName(key), flag, String(text)));
    return [key, flag.multiple ? values : (values[0] ?? flag.default)];
  });

  const verb = command.verbs ? (input.shift() ?? '') : '';
  if (command.verbs && !command.verbs.includes(verb)) {
    const hint = /^[\w-]+$/.test(verb) ? suggestion(verb, command.verbs) : '';
    throw new UsageError(`hivetop ${command.name} takes one of ${command.verbs.join(', ')}${hint}`);
  }
  return { flags: Object.fromEntries(flags), verb, operands: input, rest };
}
