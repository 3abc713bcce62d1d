import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export type LabelledLine = { readonly content: string; readonly label: string };

function csvRows(text: string): string[][] {
  return text
    .trimEnd()
    .split(/\r?\n/)
    .map((row) =>
      [...row.matchAll(/(?:^|,)(?:"((?:[^"]|"")*)"|([^,]*))/g)].map(
        ([, quoted, plain]) => quoted?.replaceAll('""', '"') ?? plain,
      ),
    );
}

/** The labelled 2,000-line sets in a checkout of https://github.com/logpai/loghub, by name. */
export function readLoghub(folder: string): Map<string, LabelledLine[]> {
  const sets = new Map();
  for (const name of readdirSync(folder)) {
    const path = join(folder, name, `${name}_2k.log_structured.csv`);
    if (!existsSync(path)) continue;
    const [header, ...rows] = csvRows(readFileSync(path, 'utf8'));
    const [content, label] = [header.indexOf('Content'), header.indexOf('EventId')];
    sets.set(
      name,
      rows.map((row) => ({ content: row[content], label: row[label] })),
    );
  }
  return sets;
}

/** The share of lines whose group holds exactly the lines that have their label. */
export function groupingAccuracy(lines: readonly LabelledLine[], groups: Iterable<readonly LabelledLine[]>): number {
  const sizes = new Map();
  for (const { label } of lines) sizes.set(label, (sizes.get(label) ?? 0) + 1);
  let right = 0;
  for (const group of groups) {
    const [{ label }] = group;
    if (group.length === sizes.get(label) && group.every((line) => line.label === label)) right += group.length;
  }
  return right / lines.length;
}
