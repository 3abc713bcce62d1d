import { basename, dirname, resolve } from 'node:path';
import { isDynamicPattern } from 'tinyglobby';
import type { Machine } from '../../model/machine.ts';
import type { FileStat } from '../../process/output/disk-file.ts';
import { cleanName } from '../../text/clean.ts';
import type { Disk, Found } from './disks.ts';

export type Match = { readonly path: string; readonly stat: FileStat };

/** `problems` has a sentence for each match that cannot be read. */
type Matches = { readonly files: Match[]; readonly problems: string[] };

const maxFiles = 1000;
const compressed = /\.(?:gz|bz2|xz|zst|zip)$/;

/** On another machine a relative path starts at the account's home folder, as with scp. */
export function absolutePath(path: string, { home, isLocal }: Machine): string {
  return resolve(
    isLocal ? '.' : home,
    path.replace(/^~(?=\/)/, () => home),
  );
}

/** Whether it is a glob in a folder that exists, so that a match may turn up. */
export async function mayMatchLater(pattern: string, disk: Disk): Promise<boolean> {
  let folder = pattern;
  while (isDynamicPattern(folder)) folder = dirname(folder);
  return folder !== pattern && 'stat' in (await disk.look(folder));
}

function whyUnreadable(path: string, found: Found): string | null {
  if ('problem' in found) return found.problem;
  if (found.kind === 'folder') return `it is a folder; name its files, as in file://${path}/*.log`;
  if (found.kind === 'other') return 'it is not a regular file; pipe it to the source "-"';
  return compressed.test(path) ? 'it is compressed; unpack it into the source "-"' : null;
}

/** The files that a path or a glob names, the most recently written first. */
export async function findMatches(pattern: string, disk: Disk): Promise<Matches> {
  const isGlob = isDynamicPattern(pattern) && 'problem' in (await disk.look(pattern));
  const paths = isGlob ? await disk.glob(pattern) : [pattern];
  const { files, problems }: Matches = { files: [], problems: [] };
  const looks = paths.sort().map(async (path) => ({ path, found: await disk.look(path) }));
  for (const { path, found } of await Promise.all(looks)) {
    const problem = whyUnreadable(path, found);
    if (problem) problems.push(cleanName(isGlob ? `${path}: ${problem}` : problem, 500));
    else if ('stat' in found) files.push({ path, stat: found.stat });
  }
  if (paths.length === 0) problems.push('no file matches');
  if (files.length > maxFiles) problems.push(`only the newest ${maxFiles} of ${files.length} files are read`);
  return { files: files.sort((a, b) => b.stat.mtimeMs - a.stat.mtimeMs).slice(0, maxFiles), problems };
}

/** The file's name without its extension, or the number or date that rotation gave it. */
export function serviceOfFile(path: string): string {
  const name = basename(path);
  const bare = name.replace(/(?:[-_.]\d{4}-?\d\d-?\d\d)?\.(?:log|out|err|txt|(?:nd)?jsonl?)(?:[.-]\d[\d_.-]*)?$/i, '');
  return cleanName(bare || name);
}
