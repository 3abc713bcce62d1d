import { asAmount } from '../../../text/wire.ts';
import { type Client, Fault } from './client.ts';
import type { LogFile, Wanted } from './output/files.ts';
import { logCall } from './output/ranges.ts';

/** XML-RPC has no larger integer, so Supervisord fails a whole request whose reply would hold a larger size. */
const largestSize = 2 ** 31 - 1;
const probesPerRound = 12;

/** The paths of the files that are known to be larger than that. */
const hugeFiles = new WeakMap<Client, Set<string>>();

/** Whether each file has a byte at its offset. A read of one byte fails if that is part of a wider character. */
async function hasBytes(client: Client, places: readonly (readonly [LogFile, number])[]): Promise<boolean[]> {
  const results = await client.batch(places.map(([file, offset]) => logCall('read', file, offset, 1)));
  return results.map((result) => (result instanceof Fault ? /utf-?8/.test(result.message) : result !== ''));
}

/** Finds the size of a huge file by reading single bytes. Null if it is no longer huge. */
async function probeSize(client: Client, { file, cursor }: Wanted): Promise<number | null> {
  const known = Math.max(largestSize, (cursor?.offset ?? 0) - 1);
  let offsets = [largestSize, known, ...Array.from({ length: probesPerRound }, (_, at) => known + 16 ** at)];
  let [atLeast, atMost] = [0, 2 ** 48];
  while (atLeast < atMost) {
    const found = await hasBytes(
      client,
      offsets.map((offset) => [file, offset]),
    );
    atMost = Math.min(atMost, ...offsets.filter((_, at) => !found[at]));
    atLeast = Math.max(atLeast, ...offsets.flatMap((offset, at) => (found[at] ? offset + 1 : [])));
    if (atMost <= largestSize) return null;
    const step = Math.ceil((atMost - atLeast) / probesPerRound);
    offsets = Array.from({ length: probesPerRound }, (_, at) => atLeast + at * step);
  }
  return atLeast;
}

/** The size of each file, or null where the daemon does not tell it. */
export async function readSizes(client: Client, files: readonly Wanted[], isRetry = false): Promise<(number | null)[]> {
  const huge = hugeFiles.get(client) ?? new Set();
  const usual = files.filter(({ file }) => !huge.has(file.path));
  let tails: unknown[];
  try {
    tails = await client.batch(usual.map(({ file }) => logCall('tail', file, 0, 0)));
  } catch (error) {
    if (!(error instanceof Fault) || isRetry) throw error;
    const found = await hasBytes(
      client,
      usual.map(({ file }) => [file, largestSize]),
    );
    hugeFiles.set(client, new Set([...huge, ...usual.flatMap(({ file }, at) => (found[at] ? file.path : []))]));
    return readSizes(client, files, true);
  }
  const told = new Map(usual.map((wanted, at) => [wanted, tails[at]]));
  return Promise.all(
    files.map(async (wanted) => {
      const tail = told.get(wanted);
      const size =
        tail === undefined ? await probeSize(client, wanted) : asAmount(Array.isArray(tail) ? tail[1] : null);
      if (size === null) huge.delete(wanted.file.path);
      return Number.isInteger(size) ? size : null;
    }),
  );
}
