import { closest, distance } from 'fastest-levenshtein';

/** "; did you mean X?" when a known word is close to the typed one, else nothing. */
export function suggestion(typed: string, known: readonly string[]): string {
  if (known.length === 0) return '';
  const best = closest(typed, known);
  return distance(typed, best) <= Math.max(2, typed.length / 3) ? `; did you mean ${best}?` : '';
}
