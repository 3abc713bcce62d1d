/** `prefix` ends in its separator, and is empty for the one whose names stay bare. */
export type PrefixedName = { readonly prefix: string; readonly name: string };

/**
 * Applications on one server often use the same queue and service names, as staging and production do. Left alike
 * they would be shown, and acted on, as one. So a name that several prefixes use gets its prefix in front.
 */
export class NameQualifier {
  readonly #shared = new Set<string>();

  /** Takes every name in use. One stays shared once it was, so that nothing is renamed while its twin restarts. */
  learn(names: Iterable<PrefixedName>): void {
    const prefixes = new Map<string, string>();
    for (const { prefix, name } of names) {
      if ((prefixes.get(name) ?? prefix) !== prefix) this.#shared.add(name);
      prefixes.set(name, prefix);
    }
  }

  label({ prefix, name }: PrefixedName): string {
    return this.#shared.has(name) ? prefix + name : name;
  }
}
