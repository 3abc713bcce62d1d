import { exitCodes } from '../../errors.ts';
import { commonFlags, defineCommand } from '../command.ts';

export const config = defineCommand({
  name: 'config',
  summary: 'print the settings in force and where each came from',
  usage: '[SOURCE…]',
  flags: {
    json: { type: 'boolean', summary: 'print one JSON object' },
    contexts: { type: 'boolean', summary: 'print only the names of the contexts' },
    ...commonFlags,
  },
  examples: ['hivetop config', 'hivetop config --context prod', 'hivetop config redis://cache-1:6379'],
  async run({ flags, operands }) {
    const { contextNames, explainSettings } = await import('../../config/resolve.ts');
    if (flags.contexts) {
      const names = await contextNames();
      process.stdout.write(flags.json ? `${JSON.stringify(names)}\n` : names.map((name) => `${name}\n`).join(''));
      return exitCodes.done;
    }
    const { describeSettings, formatParts } = await import('../../config/describe.ts');
    const parts = describeSettings(await explainSettings(operands, flags));
    process.stdout.write(flags.json ? `${JSON.stringify(parts)}\n` : formatParts(parts));
    return exitCodes.done;
  },
});
