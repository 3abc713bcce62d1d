import { readFileSync } from 'node:fs';
import { type Command, commonFlags, type Flags } from '../src/cli/command.ts';
import { commands } from '../src/cli/commands.ts';
import { describeFlag, usageOf } from '../src/cli/help.ts';
import { type KeyName, keyEntries, keyGroups, keyRecords } from '../src/ui/keys.ts';

const banner = '<!-- Made by `npm run docs` from the records in the source. Edit those. -->';

function table(titles: readonly string[], rows: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [line(titles), `|${'---|'.repeat(titles.length)}`, ...rows.map(line)].join('\n');
}

function flagTable(flags: readonly [string, Flags[string]][]): string[] {
  const rows = flags.map(([key, flag]) => describeFlag(key, flag)).map(([usage, meaning]) => [`\`${usage}\``, meaning]);
  return rows.length > 0 ? [table(['Flag', 'Meaning'], rows)] : [];
}

function commandSection(command: Command): string[] {
  const { name, summary, flags, examples } = command;
  return [
    `## ${name}`,
    `\`${usageOf(command)}\`: ${summary}.`,
    ...flagTable(Object.entries(flags).filter(([key]) => !(key in commonFlags))),
    ['```sh', ...examples, '```'].join('\n'),
  ];
}

function keySection(group: string): string[] {
  const rows = keyEntries
    .filter(([, record]) => record.group === group)
    .map(([, { keys, summary }]) => [keys.map((key) => `\`${key}\``).join(' '), summary]);
  return [`## ${group}`, table(['Key', 'Does'], rows)];
}

const mainKeys: readonly KeyName[] = [
  'open',
  'logs',
  'filter',
  'restart',
  'details',
  'queues',
  'events',
  'help',
  'quit',
];

function readmeWithKeys(): string {
  const rows = mainKeys.map((name) => [`\`${keyRecords[name].keys[0]}\``, keyRecords[name].summary]);
  return readFileSync('README.md', 'utf8').replace(/^\| Key \| Does \|(?:\n\|.*)*/m, () =>
    table(['Key', 'Does'], rows),
  );
}

/** The pages of the manual that follow from the program's own records, by path. */
export function generatedPages(): Record<string, string> {
  const page = (...blocks: readonly string[]): string => `${[banner, ...blocks].join('\n\n')}\n`;
  return {
    'README.md': readmeWithKeys(),
    'docs/commands.md': page(
      '# Commands',
      'Every command takes `-h, --help`, `--version` and the flags below. An unknown flag or an empty value is an error.',
      ...flagTable(Object.entries(commonFlags)),
      ...commands.flatMap(commandSection),
    ),
    'docs/keys.md': page(
      '# Keys',
      'The bottom row of the screen shows the keys that work at that moment, and `?` shows these tables.',
      ...keyGroups.flatMap(keySection),
    ),
  };
}
