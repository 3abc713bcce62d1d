import { getOrAdd, groupBy } from '../../collections.ts';
import { type Words, wildcard } from './words.ts';

/* Decides which lines of the same length say the same thing about different names. */

/** Words that tell what happened. Lines that differ in one are different events. */
const outcome =
  /(?:[a-z]{2}ed|[a-z]{2}ing|Error|Exception)\W*$|^[A-Z_]{2,}\W*$|^(?:[Oo]k|[Dd]one|[Ss]tart|[Ss]top|[Ff]ail(?:ure)?|[Ee]rror|[Ss]uccess|[Tt]imeout|[Oo]n|[Oo]ff|[Uu]p|[Dd]own|[Nn]ot?)\W*$/;
const introducesName = /^(?:user(?:name)?|name|host|queue|key|id|file|tenant|account|customer|for|from|to|by)$/i;
const looksLikeName = /\w[-_.@/]\w|[a-z][A-Z]/;

/** How many different words must stand in one place before it counts as a variable. */
const variety = { assigned: 2, name: 3, plain: 5, outcome: 12 } as const;
/** A word that so few lines have in its place is rare. */
const rareLines = 2;

function constants(words: readonly string[]): number {
  return words.filter((word) => word !== wildcard).length;
}

/** Of lines that differ only at `at`, those in which that word is a variable. */
function variantsAt<Line extends Words>(lines: readonly Line[], at: number): readonly Line[] {
  const { words, gaps } = lines[0] as Line;
  const context = constants(words.toSpliced(at, 1));
  if (context === 0) return [];
  if (lines.length >= variety.outcome) return lines;
  const names = lines.filter((line) => !outcome.test(line.words[at] as string));
  const hasValue = names.some((line) => line.words[at] === wildcard);
  const isAssigned = /=\s*["']?$|["'`]$/.test(gaps[at] as string);
  if (isAssigned || (hasValue && context >= 2)) return names.length >= variety.assigned ? names : [];
  if (at === 0 || context < 2) return [];
  const isName =
    introducesName.test(words[at - 1] as string) || names.every((line) => looksLikeName.test(line.words[at] as string));
  return names.length >= (isName ? variety.name : variety.plain) ? names : [];
}

function sharing<Line>(lines: readonly Line[], keyOf: (line: Line) => string | undefined): Line[][] {
  return [...groupBy(lines, keyOf).values()].filter((group) => group.length > 1);
}

/** Sets of lines that differ only in the variable at `at`. */
export function differingAt<Line extends Words>(lines: readonly Line[], at: number): (readonly Line[])[] {
  // Most lines are told apart by one word, which is quicker to compare than all.
  return sharing(lines, ({ words }) => words[at === 0 ? 1 : 0])
    .flatMap((group) => sharing(group, ({ words }) => words.with(at, '').join(' ')))
    .map((group) => variantsAt(group, at))
    .filter((group) => group.length > 1);
}

/** Sets of lines that differ only in words that hardly repeat, such as two random ids each. */
export function differingInRareWords<Line extends Words>(lines: readonly Line[]): Line[][] {
  if (lines.length < variety.outcome) return [];
  const counts = new Map<number, Map<string, number>>();
  for (const { words } of lines) {
    for (const [at, word] of words.entries()) {
      const column = getOrAdd(counts, at, () => new Map<string, number>());
      column.set(word, (column.get(word) ?? 0) + 1);
    }
  }
  const groups = groupBy(lines, ({ words }) => {
    const common = words.map((word, at) => ((counts.get(at)?.get(word) ?? 0) > rareLines ? word : wildcard));
    return constants(common) >= Math.max(2, constants(words) / 2) ? common.join(' ') : null;
  });
  groups.delete(null);
  return [...groups.values()].filter((group) => group.length >= variety.outcome);
}
