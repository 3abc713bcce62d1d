import { groupBy } from '../../../collections.ts';
import { type Instance, oldestFirst } from './instances.ts';

/** What the controlplane plugin says of one service. */
export type Family = {
  /** The name that the plugin answers to. */
  readonly name: string;
  readonly instances: readonly Instance[];
  /** The pids that each instance has forked, oldest first, by its id. One that did not answer is left out. */
  readonly forksOf: ReadonlyMap<string, readonly number[]>;
};

export type ForkRole =
  /** The plugin did not start it, or its parent has gone. Either way the plugin cannot stop it. */
  | { readonly role: 'parent' }
  /** An uncertain pid is that of a fork on the same host, picked by order of age. */
  | { readonly role: 'fork'; readonly pid: number; readonly certain: boolean }
  | { readonly role: 'unclear' };

export type Place = { readonly forkRole: ForkRole; readonly ownForks: readonly number[] };

export function allForks({ forksOf }: Family): number[] {
  return [...forksOf.values()].flat();
}

/** The forks of the newest instance that has any have none of their own, so removing them orphans nobody. */
export function newestLeaf({ instances, forksOf }: Family): number | undefined {
  return oldestFirst(instances)
    .flatMap(({ id }) => forksOf.get(id) ?? [])
    .at(-1);
}

function kinshipsOnHost(
  members: readonly Instance[],
  { forksOf }: Family,
  knownPids: ReadonlyMap<string, number>,
): [string, ForkRole][] {
  const owners = members.filter(({ id }) => forksOf.get(id)?.length);
  const listed = owners.flatMap(({ id }) => forksOf.get(id) ?? []);
  // Each list is in order of age. Between lists, only the pids themselves hint at it.
  if (owners.length > 1) listed.sort((a, b) => a - b);
  const pidOf = ({ id }: Instance): number => knownPids.get(id) ?? 0;
  const named = members.filter((member) => listed.includes(pidOf(member)));
  const others = members.filter((member) => !named.includes(member));
  const spare = listed.filter((pid) => !named.some((member) => pidOf(member) === pid));
  const forkRoles = named.map((member): [string, ForkRole] => [
    member.id,
    { role: 'fork', pid: pidOf(member), certain: true },
  ]);
  const rest = (forkRole: (member: Instance) => ForkRole): [string, ForkRole][] => [
    ...forkRoles,
    ...others.map((member): [string, ForkRole] => [member.id, forkRole(member)]),
  ];

  const answered = members.every(({ id }) => forksOf.has(id));
  if (spare.length === 0) return rest(() => ({ role: answered ? 'parent' : 'unclear' }));
  // After a broker restart the order of the connections is chance, so the parent is told by its forks.
  const [parent, secondOwner] = others.filter((member) => owners.includes(member));
  if (!parent || others.length !== spare.length + 1 || (secondOwner && parent !== others[0])) {
    return rest(() => ({ role: 'unclear' }));
  }
  const forks = others.filter((member) => member !== parent);
  return rest((member) => {
    const pid = spare[forks.indexOf(member)];
    return pid === undefined ? { role: 'parent' } : { role: 'fork', pid, certain: spare.length === 1 };
  });
}

/** The plugin lists pids and NATS lists connections. This works out, by instance id, which is which. */
export function forkRoles(family: Family, knownPids: ReadonlyMap<string, number>): Map<string, ForkRole> {
  const hosts = groupBy(oldestFirst(family.instances), ({ ip }) => ip);
  return new Map([...hosts.values()].flatMap((members) => kinshipsOnHost(members, family, knownPids)));
}
