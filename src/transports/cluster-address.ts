import { UsageError } from '../errors.ts';
import type { SourceAddress } from '../model/address.ts';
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

/** Parts an address into what the adapter sees, and the `?kubernetes=` that its server is inside of. */
export function splitCluster(address: SourceAddress): { address: SourceAddress; cluster: string | null } {
  const [cluster, second] = address.params.getAll('kubernetes');
  if (cluster === undefined) return { address, cluster: null };
  if (second !== undefined) throw new UsageError(`${address.label}: kubernetes= takes one CONTEXT/NAMESPACE`);
  if (address.endpoints.length === 0)
    throw new UsageError(
      `${address.label}: kubernetes= is for a service there, as in redis://redis?kubernetes=prod/shop`,
    );
  parseClusterAddress(cluster);
  const params = new URLSearchParams([...address.params].filter(([key]) => key !== 'kubernetes'));
  return { address: { ...address, params }, cluster };
}
