/** Stands for signs and spaces, which a raw line may spell otherwise: as JSON escapes or tabs, or with colours between. */
const signs = '[^]{1,24}?';

/** One part of a regex, and its repeat. */
const atomSyntax = /(\[(?:\\.|[^\]\\])*\]|\((?:\?:)?[\w|]+\)|\\.|.)((?:[*+?]|\{\d+(?:,\d*)?\})\??)?/gs;
const wordAtom = /^(?:\w|\\[dw]|\[[\w-]+\]|\(.+\))$/;
/** JSON keys change their order, so a phrase ends at a brace or a comma. */
const signAtom = /^(?:[ :=/"'@#-]|\\[s.()[\]/-])$/;
const leastLetters = 3;

type Phrase = { source: string; letters: number; repeats: number };

/** The runs of words and signs in each alternative of a regex. What is inside a larger group is left out. */
function phrasesOf(source: string): Phrase[][] {
  const newPhrase = (): Phrase => ({ source: '', letters: 0, repeats: 0 });
  const branches = [[newPhrase()]];
  let depth = 0;
  for (const [, atom = '', repeat = ''] of source.matchAll(atomSyntax)) {
    const phrases = branches.at(-1) as Phrase[];
    const phrase = phrases.at(-1) as Phrase;
    if (atom === '(' || atom === ')') depth += atom === '(' ? 1 : -1;
    // It runs with no guard, so it has few repeats, and none on a group or at its start.
    const mayRepeat = atom[0] !== '(' && phrase.source !== '' && phrase.repeats < 2;
    if (depth === 0 && atom === '|') branches.push([newPhrase()]);
    else if (depth === 0 && wordAtom.test(atom) && (!repeat || mayRepeat)) {
      phrase.source += atom + repeat;
      if (repeat) phrase.repeats++;
      else if (atom[0] === '(')
        phrase.letters += Math.min(...atom.split(/\|/).map((word) => word.replace(/\W/g, '').length));
      else phrase.letters += Number(atom.length === 1);
    } else if (depth === 0 && signAtom.test(atom) && !repeat && phrase.source.split(signs).length < 4) {
      if (phrase.source !== '' && !phrase.source.endsWith(signs)) phrase.source += signs;
    } else phrases.push(newPhrase());
  }
  return branches;
}

/**
 * A cheap regex that a text must match if `source` is to match in it: the longest plain phrase of each alternative.
 * It also matches the raw line that such a message was read from. Null when there is none.
 */
export function prefilterOf(source: string): RegExp | null {
  // These escapes are longer than one character.
  if (/\\[\dcxuk]/.test(source)) return null;
  const longest = phrasesOf(source).map((phrases) => phrases.reduce((a, b) => (b.letters > a.letters ? b : a)));
  if (longest.some(({ letters }) => letters < leastLetters)) return null;
  const trimmed = longest.map((phrase) =>
    phrase.source.endsWith(signs) ? phrase.source.slice(0, -signs.length) : phrase.source,
  );
  return new RegExp(trimmed.join('|'), 'i');
}
