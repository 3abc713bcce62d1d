import { UsageError } from '../../errors.ts';
import { commonFlags, defineCommand } from '../command.ts';

export const run = defineCommand({
  name: 'run',
  summary: 'not built yet',
  usage: '',
  flags: commonFlags,
  examples: [],
  run: () => Promise.reject(new UsageError('run is not built yet')),
});
