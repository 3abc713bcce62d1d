import { getOrAdd, groupBy } from '../../collections.ts';
import { differingAt, differingInRareWords } from './similar.ts';
import { hashWithoutNumbers, maxCharacters, type Words, wildcard, wordsOf } from './words.ts';

/** At this many, the rarest templates are folded into `other` until half are left. */
export const maxTemplates = 2000;
const maxCachedLines = 50_000;

/** What a set of lines have in common: `charge <*> failed: timeout after <*>`. */
export class Template implements Words {
  words: readonly string[];
  readonly gaps: readonly string[];
  count = 0;
  mergedInto: Template | null = null;

  constructor({ words, gaps }: Words) {
    this.words = words;
    this.gaps = gaps;
  }

  /** Itself, or the template that it has become part of. */
  get current(): Template {
    if (this.mergedInto?.mergedInto) this.mergedInto = this.mergedInto.current;
    return this.mergedInto ?? this;
  }

  get text(): string {
    return this.gaps
      .map((gap, at) => gap + (this.words[at] ?? ''))
      .join('')
      .trim();
  }
}

/** Learns templates from lines, in bounded memory. Numbers and ids are masked at once; names, by `merge`. */
export class Templates {
  /** Holds the lines whose own templates had to make room. */
  readonly other = new Template({ words: [], gaps: ['(other lines, each of them rare)'] });
  readonly #byWords = new Map<string, Template>();
  readonly #byHash = new Map<number, Template>();
  /** By their number of words: the templates in which a wildcard stands for a name. */
  readonly #widened = new Map<number, Set<Template>>();
  #isMerged = true;

  /**
   * `onMerge` lets a caller that keeps figures for each template add them up. `headlineOf` picks the part of a text
   * that counts; it is asked once for lines that differ only in their numbers.
   */
  constructor(
    private readonly onMerge?: (from: Template, into: Template) => void,
    private readonly headlineOf: (text: string) => string = (text) => text,
  ) {}

  /** Counts a line. Its template may later be merged into another: see `current`. */
  add(text: string): Template {
    const template = this.#lookUp(text, true) as Template;
    template.current.count++;
    return template;
  }

  /** The template of a line, if one fits it. */
  find(text: string): Template | undefined {
    return this.#lookUp(text, false);
  }

  /** Merges the templates that differ only in a name. Call it before reading results. */
  merge(): void {
    if (this.#isMerged) return;
    this.#isMerged = true;
    for (const [length, all] of groupBy(this.#byWords.values(), ({ words }) => words.length)) {
      const left = (): Template[] => all.filter((template) => !template.mergedInto);
      for (let before = Infinity; left().length > 1 && left().length < before; ) {
        before = left().length;
        for (const similar of differingInRareWords(left())) this.#widen(similar);
        for (let at = length - 1; at >= 0; at--) for (const similar of differingAt(left(), at)) this.#widen(similar);
      }
    }
  }

  #lookUp(text: string, mayCreate: boolean): Template | undefined {
    const headline = text.length > maxCharacters || text.includes('\n') ? this.headlineOf(text) : undefined;
    const hash = hashWithoutNumbers(headline ?? text);
    const cached = this.#byHash.get(hash);
    if (cached && cached.current !== this.other) return cached;
    const { words, gaps } = wordsOf(headline ?? this.headlineOf(text));
    const key = words.join(' ');
    const template = this.#byWords.get(key) ?? this.#covering(words) ?? (mayCreate && this.#create(key, gaps));
    if (!template) return undefined;
    if (this.#byHash.size >= maxCachedLines) this.#byHash.clear();
    this.#byHash.set(hash, template);
    return template;
  }

  #covering(words: readonly string[]): Template | undefined {
    for (const template of this.#widened.get(words.length) ?? []) {
      if (template.words.every((word, at) => word === words[at] || word === wildcard)) return template;
    }
    return undefined;
  }

  #create(key: string, gaps: readonly string[]): Template {
    if (this.#byWords.size >= maxTemplates) this.#makeRoom();
    // The words are taken from the key, since a slice of the line would keep all of it alive.
    const template = new Template({ words: key === '' ? [] : key.split(' '), gaps });
    this.#byWords.set(key, template);
    this.#isMerged = false;
    return template;
  }

  #makeRoom(): void {
    this.merge();
    const rarestFirst = [...this.#byWords.values()].sort((a, b) => a.count - b.count);
    for (const template of rarestFirst.slice(0, -maxTemplates / 2)) this.#fold(template, this.other);
  }

  #widen(similar: readonly Template[]): void {
    const [first, ...rest] = similar.filter((template) => !template.mergedInto);
    if (!first) return;
    const words = first.words.map((word, at) => (rest.every((other) => other.words[at] === word) ? word : wildcard));
    const kept = this.#byWords.get(words.join(' ')) ?? first;
    for (const template of [first, ...rest]) if (template !== kept) this.#fold(template, kept);
    this.#byWords.delete(kept.words.join(' '));
    kept.words = words;
    this.#byWords.set(words.join(' '), kept);
    getOrAdd(this.#widened, words.length, () => new Set()).add(kept);
  }

  #fold(from: Template, into: Template): void {
    this.#byWords.delete(from.words.join(' '));
    this.#widened.get(from.words.length)?.delete(from);
    from.mergedInto = into;
    into.count += from.count;
    this.onMerge?.(from, into);
  }
}

export type TemplateGroup<Item> = { readonly template: string; readonly items: Item[] };

/** Groups items by the template of their text, the largest group first. */
export function groupByTemplate<Item>(items: readonly Item[], textOf: (item: Item) => string): TemplateGroup<Item>[] {
  const templates = new Templates();
  const found = items.map((item) => templates.add(textOf(item)));
  templates.merge();
  const groups = new Map<Template, Item[]>();
  for (const [at, item] of items.entries()) getOrAdd(groups, (found[at] as Template).current, () => []).push(item);
  return [...groups]
    .map(([{ text }, members]) => ({ template: text, items: members }))
    .sort((a, b) => b.items.length - a.items.length);
}
