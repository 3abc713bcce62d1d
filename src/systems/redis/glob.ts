import { unique } from '../../collections.ts';

const pieceLength = 5;

/** Text as a SCAN pattern that matches only itself. */
export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]]/g, '\\$&');
}

/** Matches what the pattern matches in SCAN. */
export function globRegex(glob: string): RegExp {
  const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  const source = glob.replace(/\\(.)|\[[^\]]+\]|./gs, (token, escaped?: string) => {
    if (escaped !== undefined) return literal(escaped);
    if (token === '*') return '.*';
    if (token === '?') return '.';
    return token.length > 1 ? token : literal(token);
  });
  return new RegExp(`^${source}$`, 's');
}

/** Every run of five plain characters after a pattern's first `*`. */
function piecesOf(glob: string): string[] {
  const tail = glob.replace(/\\.|\[[^\]]+\]/gs, '?').replace(/^[^*]*/, '');
  return [...tail.matchAll(new RegExp(`(?=([\\w:]{${pieceLength}}))`, 'g'))].map(([, piece = '']) => piece);
}

/**
 * One pattern that matches every key of all `globs`, and few others. It overlays five characters from each,
 * shared ones where it can: `*:meta` and `*queues:*` give `*[:q][mu][e][tu][ae]*`.
 */
export function combineGlobs(globs: readonly string[]): string {
  const all = globs.map(piecesOf);
  if (all.some((pieces) => pieces.length === 0)) return '*';
  const uses = (piece: string): number => all.filter((pieces) => pieces.includes(piece)).length;
  const chosen = all.map((pieces) => pieces.reduce((best, piece) => (uses(piece) > uses(best) ? piece : best)));
  const classes = Array.from({ length: pieceLength }, (_, at) => unique(chosen.map((piece) => piece[at])).join(''));
  return `*[${classes.join('][')}]*`;
}
