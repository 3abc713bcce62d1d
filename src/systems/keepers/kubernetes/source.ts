import { UsageError } from '../../../errors.ts';
import type { OpenSource } from '../../../model/source.ts';

export const open: OpenSource = () => {
  throw new UsageError('kubernetes:// sources cannot be read yet');
};
