import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Metafile } from 'esbuild';

type Manifest = { name: string; version: string; license?: string; author?: string | { name: string } };

function notice(folder: string): string {
  const { name, version, license, author }: Manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const texts = readdirSync(folder)
    .filter((file) => /^(licen[cs]e|copying|copyright|notice)/i.test(file))
    .map((file) => readFileSync(join(folder, file), 'utf8').trim());
  if (texts.length === 0) {
    if (!license) throw new Error(`${name} is bundled, but states no licence`);
    const owner = typeof author === 'object' ? author.name : author;
    texts.push(`By ${owner ?? 'its authors'}. It ships no licence file; see https://spdx.org/licenses/${license}`);
  }
  return [`${name} ${version}${license ? ` (${license})` : ''}`, ...texts].join('\n\n');
}

/** The licence of each package that has code in the bundle. */
export function licenceNotices(metafile: Metafile): string {
  const folders = Object.values(metafile.outputs)
    .flatMap((output) => Object.entries(output.inputs))
    .filter(([, input]) => input.bytesInOutput > 0)
    .flatMap(([path]) => /^(?:[\w()-]+:)?(.*node_modules\/(?:@[^/]+\/)?[^/]+)\//.exec(path)?.[1] ?? []);
  const notices = new Set([...new Set(folders)].map(notice).sort());
  return `${['hivetop bundles the packages below.', ...notices].join(`\n\n${'-'.repeat(80)}\n\n`)}\n`;
}
