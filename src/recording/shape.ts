import { asFields } from '../text/wire.ts';

/* Checks of a value's type. A schema library copies what it checks, and a frame may have millions of values. */

/** Where a value is wrong, and what belongs there. */
export type Fault = { readonly path: readonly (string | number)[]; readonly wanted: string };

export type Check = (value: unknown) => Fault | null;

type Checks = Readonly<Record<string, Check>>;

function is(wanted: string, holds: (value: unknown) => boolean): Check {
  const fault = { path: [], wanted };
  return (value) => (holds(value) ? null : fault);
}

function inside(key: string | number, { path, wanted }: Fault): Fault {
  return { path: [key, ...path], wanted };
}

export const text = is('text', (value) => typeof value === 'string');
export const flag = is('true or false', (value) => typeof value === 'boolean');
/** A figure that is not finite is stored as null. */
export const figure = is('a number', (value) => value === null || Number.isFinite(value));
const list = is('a list', Array.isArray);
const object = is('an object', (value) => asFields(value) !== null);

export function orNull(check: Check): Check {
  return (value) => (value === null ? null : check(value));
}

/** The words are keys, so that the type checker misses none of `T`. */
export function oneOf<T extends string>(words: Record<T, 1>): Check {
  const known = new Set<unknown>(Object.keys(words));
  return is(`one of ${[...known].join(', ')}`, (value) => known.has(value));
}

export function listOf(check: Check): Check {
  return (value) => {
    if (!Array.isArray(value)) return list(value);
    for (let at = 0; at < value.length; at++) {
      const fault = check(value[at]);
      if (fault) return inside(at, fault);
    }
    return null;
  };
}

/** An object with any keys. */
export function recordOf(check: Check): Check {
  return (value) => {
    const fields = asFields(value);
    for (const key in fields) {
      const fault = check(fields[key]);
      if (fault) return inside(key, fault);
    }
    return object(value);
  };
}

/** An object. The fields that it may lack are given apart, and cost nothing where it does. Others are let through. */
export function objectOf(needed: Checks, optional: Checks = {}): Check {
  const [neededKeys, optionalChecks] = [Object.keys(needed), new Map(Object.entries(optional))];
  return (value) => {
    const fields = asFields(value);
    if (!fields) return object(value);
    for (const key of neededKeys) {
      const fault = (needed[key] as Check)(fields[key]);
      if (fault) return inside(key, fault);
    }
    for (const key in fields) {
      const fault = optionalChecks.get(key)?.(fields[key]);
      if (fault) return inside(key, fault);
    }
    return null;
  };
}

type OptionalKey<T> = { [Key in keyof T]-?: undefined extends T[Key] ? Key : never }[keyof T];

/** As `objectOf`, and the type checker misses no field of `T`. */
export function fieldsOf<T>(
  needed: Record<Exclude<keyof T, OptionalKey<T>>, Check>,
  optional: Record<OptionalKey<T>, Check>,
): Check {
  return objectOf(needed, optional);
}
