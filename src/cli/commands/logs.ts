import { UsageError } from '../../errors.ts';
import { commonFlags, defineCommand } from '../command.ts';

export const logs = defineCommand({
  name: 'logs',
  summary: 'not built yet',
  usage: '',
  flags: commonFlags,
  examples: [],
  run: () => Promise.reject(new UsageError('logs is not built yet')),
});
