import { Pattern } from '../text/pattern.ts';
import { fieldsOf, keyPattern } from './fields.ts';
import { prefilterOf } from './prefilter.ts';

export const writerParts = ['service', 'host', 'pool'] as const;
export type LogField = 'message' | (typeof writerParts)[number];

/**
 * An entry needs one match for each part that has includes, and no match among the excludes.
 * A term with a `key` looks at the message's field of that name, and each key counts as a part.
 */
export type Term = {
  readonly field: LogField | 'any';
  readonly key?: string;
  readonly regex: string;
  readonly exclude: boolean;
};

const key = String.raw`[A-Za-z_@][\w.@-]*`;
/** A name or a field's value runs to the next space; other text, spaces and all, to the next "!", name or field. */
const termSyntax = new RegExp(
  String.raw`(!?)(?:(?:(service|host|pool):|(${key})=)(\S*)|(?:(message):)?(.*?)(?=\s+(?:!(?![=\s])|(?:service|host|pool|message):|${key}=)|$))\s*`,
  'gy',
);

/** Reads a filter as it is typed: `timed out|refused !healthcheck host:app-1 !service:cron jobId=568`. */
export function parseTerms(text: string): Term[] {
  return [...text.trimStart().matchAll(termSyntax)]
    .map(([, not, namePart, key, name, textPart, rest]) => ({
      field: (namePart ?? textPart ?? (key ? 'message' : 'any')) as Term['field'],
      ...(key && { key }),
      regex: name ?? rest ?? '',
      exclude: not === '!',
    }))
    .filter((term) => term.regex !== '' || term.key);
}

function escaped(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replace(/\s/g, '\\s');
}

/** Such a value could be a count or a duration in another entry. */
function isAmbiguous(value: string): boolean {
  return value.length < 8 || !/\d/.test(value);
}

/** The filter text that finds an id wherever a message has it. A short one must follow a word such as "job". */
export function valueTerm(value: string): string {
  const [start, end] = [/^\w/, /\w$/].map((edge) => (edge.test(value) ? '\\b' : ''));
  return `message:${isAmbiguous(value) ? '(job|id|#|\\[)\\W{0,4}' : ''}${start}${escaped(value)}${end}`;
}

/** The filter text that follows a field's value: a long id under any key, anything else under this one. */
export function fieldTerm(name: string, value: string): string {
  const [last = ''] =
    name
      .split('.')
      .slice(/\.id$/i.test(name) ? -2 : -1)
      .join('.')
      .match(`^${key}$`) ?? [];
  const isId = !isAmbiguous(value) && /^[\w-]+$/.test(value);
  return last && !isId ? `${last}=^${escaped(value)}$` : valueTerm(value);
}

/** The terms for one key. A regex matches whole words of the value, unless it has anchors of its own. */
export class FieldTest {
  readonly #mentioned: RegExp;
  readonly #name: RegExp;
  readonly #values: readonly Pattern[];
  readonly #required: RegExp | null;

  /** Throws a PatternError. */
  constructor(name: string, regexes: readonly string[]) {
    this.#mentioned = new RegExp(keyPattern(name.split('.').at(-1) as string), 'i');
    this.#name = new RegExp(`(?:^|\\.)[_-]?${keyPattern(name)}$`, 'i');
    this.#values = regexes.map((regex) => new Pattern(regex, 'i', regex !== '' && !/^\^|\$$/.test(regex)));
    this.#required = prefilterOf(regexes.join('|'));
  }

  /** What a message must match to pass. */
  get required(): RegExp[] {
    return this.#required ? [this.#mentioned, this.#required] : [this.#mentioned];
  }

  passes(message: string): boolean {
    if (this.#required?.test(message) === false || !this.#mentioned.test(message)) return false;
    for (const [name, value] of fieldsOf(message)) {
      if (this.#name.test(name) && this.#values.some((pattern) => pattern.test(String(value)))) return true;
    }
    return false;
  }
}
