import { adapters } from '../systems/registry.ts';
import type { Command, Flag } from './command.ts';
import { spellings } from './flags.ts';

export function describeFlag(key: string, flag: Flag): [usage: string, meaning: string] {
  const notes = [
    ...(flag.default === undefined ? [] : [`default ${flag.default}`]),
    ...(flag.choices ? [flag.choices.join(', ')] : []),
    ...(flag.multiple ? ['repeatable'] : []),
  ];
  const usage = `${spellings(key, flag).join(', ')}${flag.value ? ` ${flag.value}` : ''}`;
  return [usage, `${flag.summary}${notes.length > 0 ? ` (${notes.join('; ')})` : ''}`];
}

export function usageOf({ name, verbs, usage }: Command): string {
  const verbList = verbs && !usage.includes(verbs.join('|')) ? verbs.join('|') : '';
  return ['hivetop', name, verbList, usage].filter(Boolean).join(' ');
}

function section(title: string, rows: readonly (readonly [string, string?])[]): string {
  const width = Math.max(...rows.map(([left]) => left.length));
  return [title, ...rows.map(([left, right = '']) => `  ${left.padEnd(width)}  ${right}`.trimEnd())].join('\n');
}

export function commandHelp(command: Command): string {
  const flags = Object.entries(command.flags).map(([key, flag]) => describeFlag(key, flag));
  return [
    `${usageOf(command)}\n  ${command.summary}`,
    section('Flags', [...flags, ['-h, --help', 'show this help']]),
    section(
      'Examples',
      command.examples.map((example) => [example]),
    ),
  ].join('\n\n');
}

export function overviewHelp(commands: readonly Command[]): string {
  return [
    'hivetop [COMMAND] [SOURCE…] [FLAGS]\n  a dashboard for worker pools: watch them, read their logs, restart them without losing work',
    section(
      'Commands',
      commands.map(({ name, summary }) => [name, summary]),
    ),
    section(
      'Sources',
      adapters.map(({ help }) => help),
    ),
    section('Examples', [
      ['hivetop demo', 'try it, with nothing else installed'],
      ['hivetop redis://localhost', 'the dashboard'],
      ['hivetop restart --help', "a command's flags and examples"],
      ['hivetop --version'],
    ]),
  ].join('\n\n');
}
