import manifest from '../../package.json' with { type: 'json' };
import { exitCodes, HivetopError, UsageError } from '../errors.ts';
import { suggestion } from '../text/suggest.ts';
import { type Command, commonFlags, type Flag } from './command.ts';
import { commands } from './commands.ts';
import { flagName } from './flags.ts';
import { commandHelp, overviewHelp } from './help.ts';
import { notify, print } from './output.ts';
import { parseInvocation } from './parse.ts';

const helpWords = ['-h', '--help', 'help'];

/** Flags may come ahead of the command's name, so the name is the first word that is no flag's value. */
function findCommand(args: readonly string[]): { command: Command | undefined; others: string[] } {
  const typeOf = (word: string): Flag['type'] | undefined =>
    Object.entries(commonFlags).find(([key]) => flagName(key) === word)?.[1].type;
  const takesValue = (word = ''): boolean => typeOf(word) !== undefined && typeOf(word) !== 'boolean';
  const at = args.findIndex(
    (word, index) => typeOf(word) === undefined && !takesValue(args[index - 1]) && !/^--\w+=/.test(word),
  );
  const word = args[at] ?? '';
  const command = commands.find(({ name }) => name === word);
  if (!command && /^[a-z][\w-]*$/i.test(word)) {
    const hint = suggestion(
      word,
      commands.map(({ name }) => name),
    );
    throw new UsageError(`"${word}" is neither a command nor a source URL${hint || '; see hivetop --help'}`);
  }
  return { command, others: command ? args.toSpliced(at, 1) : [...args] };
}

async function main(argv: readonly string[]): Promise<number> {
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const args = argv.slice(0, end);
  const isHelp = (word: string, at: number): boolean => helpWords.includes(word) && (at === 0 || word !== 'help');
  const { command, others } = findCommand(args.filter((word, at) => !isHelp(word, at)));
  if (args.some(isHelp)) print(command ? commandHelp(command) : overviewHelp(commands));
  else if (args.includes('--version')) print(manifest.version);
  else {
    const chosen = command ?? (commands[0] as Command);
    const rest = argv.slice(end + 1);
    if (rest.length > 0 && !chosen.usage.includes('--'))
      throw new UsageError(`hivetop ${chosen.name} takes nothing after --`);
    return chosen.run(parseInvocation(chosen, others, rest));
  }
  return exitCodes.done;
}

try {
  process.exitCode = await main(process.argv.slice(2));
} catch (error) {
  if (!(error instanceof HivetopError)) throw error;
  notify(error.message);
  process.exitCode = error.exitCode;
}
