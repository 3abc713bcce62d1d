import { UsageError } from '../../errors.ts';
import { commonFlags, defineCommand } from '../command.ts';

export const demo = defineCommand({
  name: 'demo',
  summary: 'not built yet',
  usage: '',
  flags: commonFlags,
  examples: [],
  run: () => Promise.reject(new UsageError('demo is not built yet')),
});
