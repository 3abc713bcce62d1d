import { asAmount } from '../text/wire.ts';

/** A pid from the wire. Null for zero, which systems write for none. */
export function asPid(value: unknown): number | null {
  const pid = asAmount(value);
  return pid && Number.isSafeInteger(pid) ? pid : null;
}
