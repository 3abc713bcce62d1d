import { UsageError } from '../../../errors.ts';
import type { OpenSource } from '../../../model/source.ts';

export const open: OpenSource = () => {
  throw new UsageError('docker:// sources cannot be read yet');
};
