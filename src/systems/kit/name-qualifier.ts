import type { Observation } from '../../model/observation.ts';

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

/** Tells apart the services and queues of one system's installations under several prefixes. */
export class ObservationQualifier {
  readonly services = new NameQualifier();
  readonly #queues = new NameQualifier();

  qualify(all: readonly { readonly prefix: string; readonly observation: Observation }[]): Observation[] {
    if (all.length < 2) return all.map(({ observation }) => observation);
    const namesIn = (pick: (observation: Observation) => readonly string[]): PrefixedName[] =>
      all.flatMap(({ prefix, observation }) => pick(observation).map((name) => ({ prefix, name })));
    this.services.learn(
      namesIn(({ workers, services = [] }) => [
        ...workers.map(({ service }) => service),
        ...services.map(({ name }) => name),
      ]),
    );
    this.#queues.learn(namesIn(({ queues = [] }) => queues.map(({ name }) => name)));
    return all.map(({ prefix, observation }) => (prefix ? this.#qualifyOne(prefix, observation) : observation));
  }

  #qualifyOne(prefix: string, observation: Observation): Observation {
    const service = (name: string): string => this.services.label({ prefix, name });
    const queue = (name: string): string => this.#queues.label({ prefix, name });
    return {
      ...observation,
      workers: observation.workers.map((worker) => ({
        ...worker,
        service: service(worker.service),
        queues: worker.queues?.map(queue),
      })),
      services: observation.services?.map((one) => ({ ...one, name: service(one.name) })),
      queues: observation.queues?.map((one) => ({ ...one, name: queue(one.name) })),
    };
  }
}
