import { UsageError } from '../../errors.ts';
import type { OpenSource } from '../source.ts';

export const open: OpenSource = (address) => {
  throw new UsageError(`${address.scheme} sources are not built yet`);
};
