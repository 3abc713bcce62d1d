import { unique } from '../../../collections.ts';
import type { Observation } from '../../../model/observation.ts';

/**
 * Namespaces in one database often use the same tags and queue names, as staging and production do.
 * Left alike they would be shown, and restarted, as one; so a shared name gets its namespace in front.
 */
export class Namesakes {
  readonly #services = new Set<string>();
  readonly #queues = new Set<string>();

  /** A name stays shared once it was, so that a service is not renamed while its namesake restarts. */
  learn(reports: readonly Observation[]): void {
    if (reports.length < 2) return;
    const addShared = (shared: Set<string>, namesOf: (report: Observation) => string[]): void => {
      const seen = new Set<string>();
      for (const name of reports.flatMap((report) => unique(namesOf(report))))
        (seen.has(name) ? shared : seen).add(name);
    };
    addShared(this.#services, ({ workers }) => workers.map(({ service }) => service));
    addShared(this.#queues, ({ queues = [] }) => queues.map(({ name }) => name));
  }

  service(namespace: string, name: string): string {
    return namespace && this.#services.has(name) ? `${namespace}:${name}` : name;
  }

  qualify(namespace: string, report: Observation): Observation {
    if (!namespace || this.#services.size + this.#queues.size === 0) return report;
    const queue = (name: string): string => (this.#queues.has(name) ? `${namespace}:${name}` : name);
    return {
      ...report,
      workers: report.workers.map((worker) => ({
        ...worker,
        service: this.service(namespace, worker.service),
        queues: worker.queues?.map(queue),
      })),
      queues: report.queues?.map((one) => ({ ...one, name: queue(one.name) })),
    };
  }
}
