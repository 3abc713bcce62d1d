import { groupBy } from '../../collections.ts';
import { describeError } from '../../errors.ts';
import { allForks, type Place } from './family.ts';
import type { Forks } from './forks.ts';
import { type Instance, membership } from './instances.ts';

type Entry = { readonly members: string; readonly forks: string; readonly places: ReadonlyMap<string, Place> };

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

  placeOf(service: string, id: string): Place | undefined {
    return this.#entries.get(service)?.places.get(id);
  }

  /** Runs beside the polls, which a slow instance must not hold up. */
  update(instances: readonly Instance[]): void {
    if (this.#surveying) return;
    const members = instances.filter((instance) => instance.hasControlplane);
    const services = groupBy(members, (instance) => instance.service);
    for (const service of this.#entries.keys()) if (!services.has(service)) this.#entries.delete(service);
    const changed = [...services].filter(([service, own]) => this.#entries.get(service)?.members !== membership(own));
    if (changed.length === 0) return;
    this.#surveying = true;
    void (async () => {
      for (const [service, own] of changed) {
        this.#entries.set(service, { members: membership(own), ...(await this.#survey(service, members.length)) });
      }
      this.#surveying = false;
    })();
  }

  async #survey(service: string, members: number): Promise<Omit<Entry, 'members'>> {
    const unknown = (why: string): Omit<Entry, 'members'> => ({ forks: `unknown: ${why}`, places: new Map() });
    if (members > maxMembers)
      return unknown(`over ${maxMembers} instances load the plugin; scale --dry-run lists them`);
    try {
      const family = await this.forks.family(service, AbortSignal.timeout(surveyMs));
      if ('refusal' in family) return unknown(family.refusal);
      const places = [...this.forks.kinships(family)].map(
        ([id, kinship]) => [id, { kinship, ownForks: family.forksOf.get(id) ?? [] }] as const,
      );
      const partial = family.forksOf.size < family.instances.length ? ' (some instances did not answer)' : '';
      return { forks: `${allForks(family).join(', ') || 'none'}${partial}`, places: new Map(places) };
    } catch (error) {
      return unknown(describeError(error));
    }
  }
}
