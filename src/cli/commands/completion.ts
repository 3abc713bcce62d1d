import { exitCodes, UsageError } from '../../errors.ts';
import { type Command, commonFlags, defineCommand } from '../command.ts';
import { print } from '../output.ts';

export const completion: Command = defineCommand({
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
    const { complete, scripts } = await import('../completion.ts');
    print(rest.length > 0 ? await complete(rest) : (scripts[verb] as string));
    return exitCodes.done;
  },
});
