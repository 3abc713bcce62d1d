import { groupBy } from '../../../collections.ts';
import { describeError } from '../../../errors.ts';
import { allForks, type Place } from './family.ts';
import type { Forks } from './forks.ts';
import { type Instance, membership, oldestFirst } from './instances.ts';

type Listing = { readonly forks: string; readonly places: ReadonlyMap<string, Place> };
type Entry = Listing & { readonly instances: readonly Instance[] };

/** A `list` that reaches another service is logged there as an error, and a survey takes a few for each member. */
const maxMembers = 32;
const surveyMs = 8000;

/** Keeps the plugin's list of each service's forks. It asks only when that service's instances have changed. */
export class Roster {
  readonly #entries = new Map<string, Entry>();
  #surveying = false;

  constructor(private readonly forks: Forks) {}

  get isSurveying(): boolean {
    return this.#surveying;
  }

  /** The pids, or why they are unknown. */
  forksOf(service: string): string | undefined {
    return this.#entries.get(service)?.forks;
  }

  instancesOf(service: string): readonly Instance[] {
    return this.#entries.get(service)?.instances ?? [];
  }

  placeOf(service: string, id: string): Place | undefined {
    return this.#entries.get(service)?.places.get(id);
  }

  /** Why an instance cannot be restarted, where the plugin's list is not there to tell. */
  whyNotRestartable(service: string, id: string): string | undefined {
    const entry = this.#entries.get(service);
    if (!entry) return this.#surveying ? undefined : 'it does not load the controlplane plugin';
    if (entry.places.size > 0) return undefined;
    const ip = entry.instances.find((instance) => instance.id === id)?.ip;
    const isOldest = oldestFirst(entry.instances).find((instance) => instance.ip === ip)?.id === id;
    return isOldest ? `as the oldest on its host it is taken for the parent (the forks are ${entry.forks})` : undefined;
  }

  /** Runs beside the polls, which a slow instance must not hold up. */
  update(instances: readonly Instance[]): void {
    if (this.#surveying) return;
    const members = instances.filter((instance) => instance.hasControlplane);
    const services = groupBy(members, (instance) => instance.service);
    for (const service of this.#entries.keys()) if (!services.has(service)) this.#entries.delete(service);
    const changed = [...services].filter(
      ([service, own]) => membership(this.#entries.get(service)?.instances ?? []) !== membership(own),
    );
    if (changed.length === 0) return;
    this.#surveying = true;
    void (async () => {
      for (const [service, own] of changed) {
        this.#entries.set(service, { instances: own, ...(await this.#survey(service, members.length)) });
      }
      this.#surveying = false;
    })();
  }

  async #survey(service: string, members: number): Promise<Listing> {
    const unknown = (why: string): Listing => ({ forks: `unknown: ${why}`, places: new Map() });
    if (members > maxMembers)
      return unknown(`over ${maxMembers} instances load the plugin; scale --dry-run lists them`);
    try {
      const family = await this.forks.family(service, AbortSignal.timeout(surveyMs));
      if ('refusal' in family) return unknown(family.refusal);
      const places = [...this.forks.forkRoles(family)].map(
        ([id, forkRole]) => [id, { forkRole, ownForks: family.forksOf.get(id) ?? [] }] as const,
      );
      const partial = family.forksOf.size < family.instances.length ? ' (some instances did not answer)' : '';
      return { forks: `${allForks(family).join(', ') || 'none'}${partial}`, places: new Map(places) };
    } catch (error) {
      return unknown(describeError(error));
    }
  }
}
