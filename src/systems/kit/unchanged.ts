/**
 * Wraps `build` so that it gives the very same result again for an `owner` while the other arguments are the same.
 * The fleet merges only those observations and rows that are new objects. `build` may read what changes inside
 * `owner` if one of the arguments, such as a revision number, changes with it.
 */
export function keepUnchanged<Owner extends object, Inputs extends readonly unknown[], Result>(
  build: (owner: Owner, ...inputs: Inputs) => Result,
): (owner: Owner, ...inputs: Inputs) => Result {
  const kept = new WeakMap<Owner, { readonly inputs: Inputs; readonly result: Result }>();
  return (owner, ...inputs) => {
    const last = kept.get(owner);
    if (last?.inputs.length === inputs.length && inputs.every((input, at) => input === last.inputs[at]))
      return last.result;
    const result = build(owner, ...inputs);
    kept.set(owner, { inputs, result });
    return result;
  };
}
