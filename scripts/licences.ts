import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { Metafile } from 'esbuild';

type Manifest = { name: string; version: string; license?: string; author?: string | { name: string } };

/** Also in subfolders, where a package keeps the licences of what it has bundled itself. */
const noticeFile = /^(licen[cs]es?|copying|copyright\w*|notice)(-\w+)?(\.(md|txt))?$/i;

function notice(folder: string): string {
  const { name, version, license, author }: Manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const texts = readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => noticeFile.test(basename(file)) && !file.includes('node_modules'))
    .sort()
    .map((file) => readFileSync(join(folder, file), 'utf8').trim());
  if (texts.length === 0) {
    const owner = typeof author === 'object' ? author.name : author;
    if (license !== 'MIT' || !owner) throw new Error(`${name} is bundled, but its licence notice was not found`);
    // It names its terms without shipping them. They are the same as ours.
    texts.push(
      readFileSync('LICENSE', 'utf8')
        .replace(/^Copyright.*/m, `Copyright (c) ${owner}`)
        .trim(),
    );
  }
  return [`${name} ${version}${license ? ` (${license})` : ''}`, ...texts].join('\n\n');
}

/** The licence of each package that has code in the bundle. */
export function licenceNotices(metafiles: readonly Metafile[]): string {
  const folders = metafiles
    .flatMap((metafile) => Object.values(metafile.outputs))
    .flatMap((output) => Object.entries(output.inputs))
    .filter(([, input]) => input.bytesInOutput > 0)
    .flatMap(([path]) => /^(?:[\w()-]+:)?(.*node_modules\/(?:@[^/]+\/)?[^/]+)\//.exec(path)?.[1] ?? []);
  const notices = new Set([...new Set(folders)].map(notice).sort());
  return `${['hivetop bundles the packages below.', ...notices].join(`\n\n${'-'.repeat(80)}\n\n`)}\n`;
}
