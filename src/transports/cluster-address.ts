import { UsageError } from '../errors.ts';
import { cleanName } from '../text/clean.ts';

/** What is left out is kubectl's own default. */
export type ClusterAddress = { readonly context: string | undefined; readonly namespace: string | undefined };

/** Reads CONTEXT/NAMESPACE. A context may hold "/" itself, as Amazon's end in ":cluster/NAME". */
export function parseClusterAddress(text: string): ClusterAddress {
  const cut = /:cluster\/[^/]*$/.test(text) ? -1 : text.lastIndexOf('/');
  const [context, namespace] = cut < 0 ? [text, ''] : [text.slice(0, cut), text.slice(cut + 1)];
  if (!/^[a-z\d-]{0,63}$/.test(namespace))
    throw new UsageError(`"${cleanName(namespace)}" is not the name of a namespace; write CONTEXT/NAMESPACE`);
  return { context: context || undefined, namespace: namespace || undefined };
}

/** A default may be any context or namespace, so a guard on one that is named holds for it too. */
export function mayBeSameNamespace(first: string, second: string): boolean {
  const [one, other] = [parseClusterAddress(first), parseClusterAddress(second)];
  return (['context', 'namespace'] as const).every((part) => !one[part] || !other[part] || one[part] === other[part]);
}
