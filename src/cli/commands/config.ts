import { UsageError } from '../../errors.ts';
import { commonFlags, defineCommand } from '../command.ts';

export const config = defineCommand({
  name: 'config',
  summary: 'not built yet',
  usage: '',
  flags: commonFlags,
  examples: [],
  run: () => Promise.reject(new UsageError('config is not built yet')),
});
