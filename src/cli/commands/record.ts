import { defineCommand } from '../command.ts';
import { recordFlags } from '../recording-flags.ts';

export const record = defineCommand({
  name: 'record',
  summary: 'watch without a screen: store the fleet and its logs, serve metrics, post findings',
  usage: '[SOURCE…]',
  flags: recordFlags,
  examples: [
    'hivetop record redis://localhost --dir /var/lib/hivetop',
    'hivetop record --context prod --max-size 500MB --max-age 7d',
    'hivetop record --context prod --metrics 9464',
    'hivetop recording:///var/lib/hivetop --at 03:05',
  ],
  run: async (invocation) => (await import('../run-record.ts')).runRecord(invocation),
});
