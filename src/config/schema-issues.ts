import type { BaseIssue, GenericSchema, IssuePathItem } from 'valibot';
import { suggestion } from '../text/suggest.ts';

type Issue = BaseIssue<unknown>;
type Key = string | number;
type Located = { readonly issue: Issue; readonly steps: readonly IssuePathItem[] };

/** The parts of a schema through which other schemas are reached. */
type Shape = {
  readonly entries?: Readonly<Record<string, Shape>>;
  readonly wrapped?: Shape;
  readonly options?: readonly Shape[];
  readonly item?: Shape;
  readonly value?: Shape;
};

const kinds: Readonly<Record<string, string>> = {
  string: 'text in double quotes',
  number: 'a number',
  boolean: 'true or false',
  Array: 'a list in [ ]',
  Object: 'an object in { }',
};

/** Stands in for valibot's own messages, which quote the value. */
export function defaultMessage({ kind, type, expected }: Issue): string {
  if (kind === 'schema') {
    const choices = (expected ?? '').replace(/^\(|\)$/g, '').split(' | ');
    return `must be ${choices.map((choice) => kinds[choice] ?? choice).join(' or ')}`;
  }
  if (type === 'min_value') return `must be at least ${expected?.slice(2)}`;
  if (type === 'max_value') return `must be at most ${expected?.slice(2)}`;
  if (type === 'integer') return 'must be a whole number';
  return type === 'non_empty' ? 'must not be empty' : 'is not valid';
}

/** Anything but a plain word might be a URL with its password, typed where a key belongs. */
export function quoteKey(key: string): string {
  return /^[\p{L}\p{N}_ .$-]{1,100}$/u.test(key) ? `"${key}"` : 'this key';
}

function keysAt(shape: Shape | undefined, path: readonly Key[]): string[] {
  if (!shape) return [];
  if (shape.wrapped) return keysAt(shape.wrapped, path);
  if (shape.options) return shape.options.flatMap((option) => keysAt(option, path));
  const [key, ...rest] = path;
  if (key === undefined) return Object.keys(shape.entries ?? {});
  return keysAt(shape.entries?.[key] ?? shape.item ?? shape.value, rest);
}

/** Of a union's choices, one that got inside the value knows best what is wrong. */
function flatten(issue: Issue, above: readonly IssuePathItem[]): Located[] {
  const steps = [...above, ...(issue.path ?? [])];
  const inner = issue.issues?.filter((choice) => choice.path) ?? [];
  return inner.length > 0 ? inner.flatMap((choice) => flatten(choice, steps)) : [{ issue, steps }];
}

function isUnknownKey({ issue }: Located): boolean {
  return issue.type === 'strict_object' && issue.expected === 'never';
}

type Explanation = { readonly path: readonly Key[]; readonly atKey: boolean; readonly problem: string };

/** Picks the issue most worth reporting. A mistyped key comes first, as it also shows up as a missing one. */
export function explainIssues(schema: GenericSchema, issues: readonly [Issue, ...Issue[]]): Explanation {
  const all = issues.flatMap((issue) => flatten(issue, []));
  const chosen = all.find(isUnknownKey) ?? (all[0] as Located);
  const path = chosen.steps.map((step) => step.key as Key);
  const key = path.findLast((step) => typeof step === 'string');
  const name = key === undefined ? 'the file' : quoteKey(key);
  const atKey = chosen.steps.at(-1)?.origin === 'key';
  if (isUnknownKey(chosen)) {
    const known = keysAt(schema as Shape, path.slice(0, -1));
    const hint = suggestion(key ?? '', known) || `; the keys here are ${known.join(', ')}`;
    return { path, atKey, problem: `${name} is unknown${hint}` };
  }
  if (chosen.issue.input === undefined) return { path, atKey, problem: `${name} is missing; add it here` };
  const subject = typeof path.at(-1) === 'number' ? `each item of ${name}` : name;
  return { path, atKey, problem: `${subject} ${chosen.issue.message}` };
}
