import { RefusedError } from '../../../errors.ts';

/** Throws if a runtime says that there is no `sh`. A container that is ending also gives errors with "not found". */
export function refuseMissingShell(errorText: string): void {
  if (/executable file.*not found/.test(errorText)) throw new RefusedError('its image has no sh');
}
