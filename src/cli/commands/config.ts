import { describeSettings, formatParts } from '../../config/describe.ts';
import { explainSettings } from '../../config/resolve.ts';
import { exitCodes } from '../../errors.ts';
import { commonFlags, defineCommand } from '../command.ts';
import { print } from '../output.ts';

export const config = defineCommand({
  name: 'config',
  summary: 'print the settings in force and where each came from',
  usage: '[SOURCE…]',
  flags: {
    json: { type: 'boolean', summary: 'print one JSON object' },
    ...commonFlags,
  },
  examples: ['hivetop config', 'hivetop config --context prod', 'hivetop config redis://cache-1:6379'],
  async run({ flags, operands }) {
    const parts = describeSettings(await explainSettings(operands, flags));
    print(flags.json ? JSON.stringify(parts) : formatParts(parts));
    return exitCodes.done;
  },
});
