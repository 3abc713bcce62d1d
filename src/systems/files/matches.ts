import { accessSync, constants, existsSync, type Stats, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, resolve } from 'node:path';
import { globSync, isDynamicPattern } from 'tinyglobby';
import { describeError } from '../../errors.ts';
import { cleanName } from '../../text/clean.ts';

export type Match = { readonly path: string; readonly stat: Stats };

/** `problems` has a sentence for each match that cannot be read. */
type Matches = { readonly files: Match[]; readonly problems: string[] };

const maxFiles = 1000;
const compressed = /\.(?:gz|bz2|xz|zst|zip)$/;

export function absolutePath(path: string): string {
  return resolve(path.replace(/^~(?=\/)/, homedir()));
}

/** Whether it is a glob in a folder that exists, so that a match may turn up. */
export function mayMatchLater(pattern: string): boolean {
  let folder = pattern;
  while (isDynamicPattern(folder)) folder = dirname(folder);
  return folder !== pattern && existsSync(folder);
}

function whyUnreadable(path: string, stat: Stats): string | null {
  if (stat.isDirectory()) return `it is a folder; name its files, as in file://${path}/*.log`;
  if (!stat.isFile()) return 'it is not a regular file; pipe it to the source "-"';
  if (compressed.test(path)) return 'it is compressed; unpack it into the source "-"';
  accessSync(path, constants.R_OK);
  return null;
}

/** The files that a path or a glob names, the most recently written first. */
export function findMatches(pattern: string): Matches {
  const isGlob = isDynamicPattern(pattern) && !existsSync(pattern);
  const paths = isGlob ? globSync(pattern, { cwd: '/', absolute: true, expandDirectories: false }) : [pattern];
  const { files, problems }: Matches = { files: [], problems: [] };
  for (const path of paths.sort()) {
    let problem: string | null;
    try {
      const stat = statSync(path);
      problem = whyUnreadable(path, stat);
      if (!problem) files.push({ path, stat });
    } catch (error) {
      problem = describeError(error);
    }
    if (problem) problems.push(cleanName(isGlob ? `${path}: ${problem}` : problem, 500));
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
