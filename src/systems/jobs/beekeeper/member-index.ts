import { hostname } from 'node:os';
import { getOrAdd } from '../../../collections.ts';
import type { Facts, WorkerObservation } from '../../../model/observation.ts';
import type { WorkerIdentity } from '../../../protocols/beekeeper/status.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatList } from '../../../text/format.ts';
import { asName } from '../../../text/wire.ts';
import { splitLabel } from './classes.ts';
import { Member, type Place, type Pool, type Service } from './member.ts';
import { Patience } from './patience.ts';

export const maxWorkers = 100_000;
/** How long another host's workers are missed. Where hosts come and go, they must not be missed for ever. */
const lostHostMs = 3_600_000;

/**
 * The members of a roster, by service and by place. Each name is copied once: cut from a message, it would keep all
 * of that alive.
 */
export class MemberIndex {
  size = 0;
  /** By class. One with no members stays for what it has taught of its calls. */
  readonly services = new Map<string, Service>();
  readonly #poolsByHost = new Map<string, readonly Pool[]>();
  readonly #facts = new Map<string, Facts>();

  get pools(): Pool[] {
    return [...this.#poolsByHost.values()].flat();
  }

  all(): Member[] {
    return [...this.services.values()].flatMap(({ members }) => [...members]);
  }

  at(place: Place): Member | undefined {
    return this.#poolOf(place)?.members.get(place.pid);
  }

  /** It is at the place that it is shown at, unless a name had to be cleaned. */
  find({ id, host, pool, pid }: Pick<WorkerObservation, 'id' | 'host' | 'pool' | 'pid'>): Member | undefined {
    const member = this.at({ host: host ?? '', pool: pool ?? '', pid: pid ?? 0 });
    return member?.id === id ? member : this.all().find((other) => other.id === id);
  }

  add(identity: WorkerIdentity, now: number): Member {
    const pool = this.#poolOf(identity) ?? this.#addPool(identity, now);
    const workerClass = splitLabel(identity.class).name;
    const service = this.services.get(workerClass) ?? this.#addService(structuredClone(workerClass));
    const member = new Member(service, pool, identity.pid, now);
    pool.members.set(member.pid, member);
    service.members.add(member);
    this.size++;
    return member;
  }

  remove(member: Member): void {
    member.pool.members.delete(member.pid);
    if (member.service.members.delete(member)) this.size--;
  }

  /** Workers with the same queues share one object. */
  factsOf(queues: readonly unknown[]): Facts {
    const serves = formatList(queues.flatMap((queue) => asName(queue) ?? []).sort());
    const known = this.#facts.get(serves);
    if (known) return known;
    if (this.#facts.size >= maxWorkers) this.#facts.clear();
    const facts = structuredClone({ serves });
    return getOrAdd(this.#facts, facts.serves, () => facts);
  }

  /** Forgets other hosts' pools that have long been empty. True if there were any. */
  forgetLostPools(now: number): boolean {
    const lost: Pool[] = [];
    for (const pools of this.#poolsByHost.values()) {
      for (const pool of pools) {
        if (pool.members.size > 0) pool.populatedAt = now;
        else if (now - pool.populatedAt > lostHostMs && pool.host !== hostname()) lost.push(pool);
      }
    }
    for (const pool of lost) {
      const others = this.#poolsByHost.get(pool.host)?.filter((other) => other !== pool) ?? [];
      if (others.length > 0) this.#poolsByHost.set(pool.host, others);
      else this.#poolsByHost.delete(pool.host);
    }
    return lost.length > 0;
  }

  #poolOf({ host, pool }: Place): Pool | undefined {
    return this.#poolsByHost.get(host)?.find(({ id }) => id === pool);
  }

  #addPool(place: Place, now: number): Pool {
    const [host, id] = structuredClone([place.host, place.pool] as const);
    const shown = { host: cleanName(host), pool: cleanName(id) };
    const pool = { host, id, shown, members: new Map(), firstHand: false, populatedAt: now };
    this.#poolsByHost.set(host, [...(this.#poolsByHost.get(host) ?? []), pool]);
    return pool;
  }

  #addService(workerClass: string): Service {
    if (this.services.size >= 2 * maxWorkers)
      for (const [name, { members }] of this.services) if (members.size === 0) this.services.delete(name);
    const service: Service = {
      workerClass,
      name: cleanName(workerClass),
      members: new Set(),
      patience: new Patience(),
      erredAt: Number.NEGATIVE_INFINITY,
      figuresAt: 0,
    };
    this.services.set(workerClass, service);
    return service;
  }
}
