import { defineCommand } from '../command.ts';
import { exportFlags } from '../recording-flags.ts';

export const exportCommand = defineCommand({
  name: 'export',
  summary: 'save a span of a recording as one file, or as a Markdown timeline',
  usage: '[RECORDING]',
  flags: exportFlags,
  examples: [
    'hivetop export recording:///var/lib/hivetop --from 03:00 --to 03:40 -o outage.hivetop',
    'hivetop export --context prod --from 2h --markdown',
    'hivetop recording://outage.hivetop',
  ],
  run: async (invocation) => (await import('../run-export.ts')).runExport(invocation),
});
