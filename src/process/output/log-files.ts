import type { PastLimits } from './follower.ts';

const bytesPerLine = 2048;

/** False for /dev/stdout and its kin, which cannot be read back. */
export function isLogFile(path: string): boolean {
  return path !== '' && path !== 'NULL' && !/^\/(?:dev\/(?!shm\/)|proc\/)/.test(path);
}

/** How much of a keeper's log files to read for so many entries of history. */
export function pastLimitsFor(entries: number): PastLimits {
  return { perFile: Math.max(2 ** 17, entries * bytesPerLine), total: Math.max(2 ** 22, entries * bytesPerLine) };
}
