import { UsageError } from '../../errors.ts';
import { commonFlags, defineCommand } from '../command.ts';

export const completion = defineCommand({
  name: 'completion',
  summary: 'not built yet',
  usage: '',
  flags: commonFlags,
  examples: [],
  run: () => Promise.reject(new UsageError('completion is not built yet')),
});
