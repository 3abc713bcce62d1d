import { cleanName, cleanText } from '../../../text/clean.ts';
import { formatBytes } from '../../../text/format.ts';

/** Redis cannot give a part of a hash field, so a larger reason is not read. */
export const largestReason = 16 * 1024;
const encodedId = 'base64:';

/** Actions take ids as they are shown, so one that cannot be printed is encoded instead of cleaned. */
export function showId(id: string): string {
  return cleanName(id) === id && !id.startsWith(encodedId) ? id : encodedId + Buffer.from(id).toString('base64url');
}

export function storedId(shown: string): string {
  return shown.startsWith(encodedId) ? Buffer.from(shown.slice(encodedId.length), 'base64url').toString() : shown;
}

export function describeFailure(bytes: number, reason: string): string {
  return bytes > largestReason ? `(${formatBytes(bytes)}, too large to show)` : cleanText(reason, 2000);
}
