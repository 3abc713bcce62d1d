import type { BaseIssue, GenericSchema, IssuePathItem } from 'valibot';
import { suggestion } from './suggest.ts';

type Issue = BaseIssue<unknown>;
type Key = string | number;
type Located = { readonly issue: Issue; readonly steps: readonly IssuePathItem[] };

/** The parts of a schema through which other schemas are reached. */
type Shape = {
  readonly type: string;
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

const reservedNames: readonly Key[] = ['__proto__', 'constructor', 'prototype'];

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

function choicesOf(shape: Shape | undefined): Shape[] {
  if (shape?.wrapped) return choicesOf(shape.wrapped);
  return shape ? (shape.options?.flatMap(choicesOf) ?? [shape]) : [];
}

function choicesInside(choices: readonly Shape[], key: Key): Shape[] {
  return choices.flatMap(({ entries, item, value }) => choicesOf(entries?.[key] ?? item ?? value));
}

function keysAt(schema: GenericSchema, path: readonly Key[]): string[] {
  return path.reduce(choicesInside, choicesOf(schema)).flatMap(({ entries }) => Object.keys(entries ?? {}));
}

function subjectAt(path: readonly Key[]): string {
  const key = path.findLast((step) => typeof step === 'string');
  const name = key === undefined ? 'the file' : quoteKey(key);
  return typeof path.at(-1) === 'number' ? `each item of ${name}` : name;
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
  const name = subjectAt(path);
  const atKey = chosen.steps.at(-1)?.origin === 'key';
  if (isUnknownKey(chosen)) {
    const known = keysAt(schema, path.slice(0, -1));
    const hint = suggestion(String(path.at(-1)), known) || `; the keys here are ${known.join(', ')}`;
    return { path, atKey, problem: `${name} is unknown${hint}` };
  }
  if (chosen.issue.input === undefined) return { path, atKey, problem: `${name} is missing; add it here` };
  return { path, atKey, problem: `${name} ${chosen.issue.message}` };
}

function misreadIn(choices: readonly Shape[], value: unknown, path: readonly Key[]): Explanation | null {
  if (choices.length === 0 || typeof value !== 'object' || value === null) return null;
  const isList = Array.isArray(value);
  for (const [key, inner] of isList ? value.entries() : Object.entries(value)) {
    if (isList && choices.every(({ type }) => /object|record/.test(type))) {
      return { path, atKey: false, problem: `${subjectAt(path)} must be ${kinds.Object}, not a list` };
    }
    if (reservedNames.includes(key) && choices.some(({ type }) => type === 'record')) {
      return { path: [...path, key], atKey: true, problem: `"${key}" cannot be used as a name; choose another` };
    }
    const misread = misreadIn(choicesInside(choices, key), inner, [...path, key]);
    if (misread) return misread;
  }
  return null;
}

/** What valibot would take without a word: it reads a list as an object with numbers for keys, and drops some names. */
export function findMisread(schema: GenericSchema, value: unknown): Explanation | null {
  return misreadIn(choicesOf(schema), value, []);
}
