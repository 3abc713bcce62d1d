import { exitCodes, UsageError } from '../../errors.ts';
import { type Command, commonFlags, defineCommand } from '../command.ts';
import { complete, scripts } from '../completion.ts';
import { print } from '../output.ts';

/** `allCommands` gives the list that this one is in. */
export const completion = (allCommands: () => readonly Command[]): Command =>
  defineCommand({
    name: 'completion',
    summary: 'print the script that makes a shell complete commands, flags and contexts',
    usage: 'bash|zsh|fish [-- WORD…]',
    verbs: ['bash', 'zsh', 'fish'],
    flags: commonFlags,
    examples: [
      'source <(hivetop completion bash)',
      'source <(hivetop completion zsh)',
      'hivetop completion fish > ~/.config/fish/completions/hivetop.fish',
    ],
    async run({ verb, operands, rest }) {
      if (operands.length > 0) throw new UsageError('hivetop completion takes one shell');
      print(rest.length > 0 ? await complete(allCommands(), rest) : (scripts[verb] as string));
      return exitCodes.done;
    },
  });
