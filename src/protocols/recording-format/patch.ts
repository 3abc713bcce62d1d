import { isSameList } from '../../collections.ts';

/* The difference between two JSON values. Its numbers stand apart, by key, where they compress best. */

export type Json = null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json };

type Container = Readonly<Record<string | number, Json>>;

const same = 0;
const nextNumber = 1;

type Change =
  | typeof same
  | typeof nextNumber
  | string
  | boolean
  | null
  /** For each member, where the members are the same ones. */
  | Change[]
  /** Each member's key, or in a list the index of the old row that it is made from. */
  | { readonly keys: readonly (string | number)[]; readonly changes: Change[] }
  | { readonly value: Json };

export type Patch = { readonly change: Change; readonly numbers: readonly (readonly [string, readonly number[]])[] };

function isContainer(value: Json | undefined): value is Container {
  return typeof value === 'object' && value !== null;
}

function isSame(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b || !isContainer(a) || !isContainer(b)) return a === b;
  const [keys, others] = [Object.keys(a), Object.keys(b)];
  if (Array.isArray(a) !== Array.isArray(b) || !isSameList(keys, others)) return false;
  for (const key of keys) if (!isSame(a[key], b[key])) return false;
  return true;
}

function idOf(row: Json): Json | undefined {
  return isContainer(row) ? (row.id ?? row.name) : undefined;
}

/** For each row, the index of the old row with its id, or else of one that is likely to have its shape. */
function matchRows(before: readonly Json[], after: readonly Json[]): number[] {
  let indexOf: Map<Json | undefined, number> | undefined;
  return after.map((row, at) => {
    if (at < before.length && idOf(before[at] as Json) === idOf(row)) return at;
    indexOf ??= new Map(before.map((old, index) => [idOf(old), index]));
    return indexOf.get(idOf(row)) ?? Math.max(0, Math.min(at, before.length - 1));
  });
}

/** Adds the numbers that changed to `numbers`, under the name of their member. */
function compare(before: Json | undefined, after: Json, name: string, numbers: Map<string, number[]>): Change {
  if (typeof after === 'number') {
    const isWhole = Number.isSafeInteger(before) && Number.isSafeInteger(after);
    const number = isWhole ? after - (before as number) : after;
    if (!isWhole && before === after) return same;
    if (Number.isSafeInteger(before) && Number.isInteger(after) && !(isWhole && Number.isSafeInteger(number)))
      return { value: after };
    if (!numbers.get(name)?.push(number)) numbers.set(name, [number]);
    return nextNumber;
  }
  if (isSame(before, after)) return same;
  if (!isContainer(after)) return after as string | boolean | null;
  if (!isContainer(before) || Array.isArray(before) !== Array.isArray(after)) return { value: after };
  if (Array.isArray(before) && Array.isArray(after)) {
    const keys = matchRows(before, after);
    const changes = keys.map((key, at) => compare(before[key], after[at], name, numbers));
    return keys.length === before.length && keys.every((key, at) => key === at) ? changes : { keys, changes };
  }
  const [keys, oldKeys] = [Object.keys(after), Object.keys(before)];
  const changes = keys.map((key) => compare(member(before, key), after[key] as Json, key, numbers));
  return isSameList(keys, oldKeys) ? changes : { keys, changes };
}

export function makePatch(first: Json, second: Json): Patch {
  const numbers = new Map<string, number[]>();
  return { change: compare(first, second, '', numbers), numbers: [...numbers] };
}

function member(container: Container, key: string | number): Json | undefined {
  return Object.hasOwn(container, key) ? container[key] : undefined;
}

/** What has not changed is the very same object as before. */
export function applyPatch(first: Json, patch: Patch): Json {
  const numbers = new Map(patch.numbers.map(([name, list]) => [name, { list, at: 0 }]));
  const apply = (before: Json | undefined, change: Change, name: string): Json => {
    if (change === same) return before as Json;
    if (change === nextNumber) {
      const column = numbers.get(name);
      const number = column?.list[column.at++] as number;
      return Number.isSafeInteger(before) && Number.isInteger(number) ? (before as number) + number : number;
    }
    if (typeof change !== 'object' || change === null) return change;
    const old = before as Container;
    if (Array.isArray(change)) {
      if (Array.isArray(before)) return change.map((one, at) => apply(before[at], one, name));
      // Most of a replay's time is spent here, and a copy is much faster than a new object.
      const copy: Record<string, Json> = { ...old };
      let at = 0;
      for (const key in old) {
        const one = change[at++] as Change;
        if (one !== same) copy[key] = apply(old[key], one, key);
      }
      return copy;
    }
    if ('value' in change) return change.value;
    const applyAt = (key: string | number, at: number): Json =>
      apply(member(old, key), change.changes[at] as Change, Array.isArray(before) ? name : `${key}`);
    if (Array.isArray(before)) return change.keys.map(applyAt);
    return Object.fromEntries(change.keys.map((key, at) => [key, applyAt(key, at)]));
  };
  return apply(first, patch.change, '');
}
