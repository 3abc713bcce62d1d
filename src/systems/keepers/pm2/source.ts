import { UsageError } from '../../../errors.ts';
import type { OpenSource } from '../../../model/source.ts';

export const open: OpenSource = () => {
  throw new UsageError('pm2:// sources cannot be read yet');
};
