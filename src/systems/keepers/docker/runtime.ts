import { compareText, groupBy, unique } from '../../../collections.ts';
import { RefusedError, SourceError } from '../../../errors.ts';
import { pendingOf } from '../../../model/pending.ts';
import { formatList } from '../../../text/format.ts';
import { asList, valueAt } from '../../../text/json-values.ts';
import { asName } from '../../../text/wire.ts';
import { jsonLines } from '../../../transports/json-api.ts';
import { Remembered } from '../../kit/containers/connection.ts';
import type {
  ContainerExit,
  OutputQuery,
  OutputStream,
  Runtime,
  StopPurpose,
  Usage,
} from '../../kit/containers/runtime.ts';
import { NameQualifier, type PrefixedName } from '../../kit/name-qualifier.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';
import { waitAtMost } from '../../kit/wait-at-most.ts';
import { asSilent, type DockerContainer, servicesOf, toContainer } from './containers.ts';
import { asInspected, type Details, readDetails } from './details.ts';
import type { Engine } from './engine.ts';
import { Inspector } from './inspector.ts';
import { eventNames, isRunning, Runs, wasStopped } from './runs.ts';
import { UsageMeters } from './usage.ts';

export type Selection = { readonly project: string | undefined; readonly labels: readonly string[] };

export class RememberedByDocker extends Remembered {
  readonly runs = new Runs();
  readonly names = new NameQualifier();
  /** The containers that we are restarting, each with the engine's work on that. */
  readonly restarting = new Map<string, Promise<unknown>>();
}

/** How far back events are asked for, and how long a container that belongs to nothing is shown after its end. */
const pastMs = 3_600_000;
/** A refusal of a stop comes at once, and its success only when the worker has left. */
const refusalMs = 500;

function prefixedName({ project, service }: Details): PrefixedName {
  return { prefix: project === null ? '' : `${project}/`, name: service };
}

/** The containers of one engine. It reads one anew only when an event names it. */
export class DockerRuntime implements Runtime<DockerContainer> {
  containers: readonly DockerContainer[] = [];
  readonly #details = new Map<string, Details>();
  readonly #changed = new Set<string>();
  readonly #usage: UsageMeters;
  readonly #inspector: Inspector;
  /** The entries of the engine's list, until each container has been inspected. */
  readonly #listed = new Map<string, unknown>();
  /** For a container that was inspected too late for its past output: from which second on its output is new. */
  readonly #outputSince = new Map<string, number>();
  /** The containers whose inspection hangs. */
  #silent: readonly string[] = [];
  #changes = 0;
  #failure: unknown;

  constructor(
    readonly engine: Engine,
    private readonly selection: Selection,
    readonly remembered: RememberedByDocker,
    intervalMs?: number,
  ) {
    this.#usage = new UsageMeters(engine.api, intervalMs);
    this.#inspector = new Inspector(engine.api);
  }

  get bytesReceived(): number {
    return this.engine.api.bytesReceived;
  }

  get revision(): number {
    return this.#changes + this.#usage.revision;
  }

  /** Follows the events before it lists, so that no change falls in between. */
  async open(): Promise<void> {
    const { api } = this.engine;
    const { runs, clock } = this.remembered;
    const { project, labels } = this.selection;
    const label = [...labels, ...(project === undefined ? [] : [`com.docker.compose.project=${project}`])];
    await this.engine.identify(clock);
    const since = Math.floor((runs.seenUntil ?? clock.now() - pastMs) / 1000);
    const filters = JSON.stringify({ type: ['container'], event: eventNames, label });
    void this.#follow(jsonLines(await api.open('/events', { query: { since, filters } })));
    const listed = asList(
      await api.call('/containers/json', { query: { all: true, filters: JSON.stringify({ label }) } }),
    );
    for (const one of listed) this.#listed.set(asName(valueAt(one, 'Id')) ?? '', one);
    for (const id of this.#listed.keys()) this.#changed.add(id);
    if (listed.length === 0 && labels.length === 0 && project !== undefined) await this.#refuseProject(project);
  }

  async refresh(): Promise<ContainerExit[]> {
    const { runs, clock } = this.remembered;
    const { unanswered } = this.#inspector;
    const due = (): string[] => [...this.#changed].filter((id) => /^\w+$/.test(id) && !unanswered.has(id));
    if (due().length === 0) await this.engine.api.call('/_ping');
    if (this.#failure) throw this.#failure;
    const changed = due();
    for (const id of changed) this.#changed.delete(id);
    const replies = await this.#inspector.inspect(changed);
    if (changed.length === 0 && replies.size === 0) return [];
    const gone = [...replies].flatMap(([id, reply]) => (this.#take(id, reply) ? [] : id));
    this.#silent = [...unanswered];
    for (const id of this.#silent) {
      const details = this.#listed.has(id) && this.#readDetails(id, asInspected(this.#listed.get(id)));
      if (details) this.#details.set(id, details);
    }
    const ends = [...replies.keys()].flatMap((id) => {
      const details = this.#details.get(id);
      return details ? runs.match(details).map((end) => ({ details, end })) : [];
    });
    const named = new Map(this.#name().map((container) => [container.details, container]));
    for (const id of gone) {
      this.#details.delete(id);
      runs.forget(id);
    }
    this.containers = this.#withoutLeftovers([...named.values()].filter(({ place }) => this.#details.has(place))).map(
      (one) => (unanswered.has(one.place) ? asSilent(one) : one),
    );
    this.#changes++;
    return ends.map(({ details, end }) => ({
      ...end,
      container: named.get(details) as DockerContainer,
      at: clock.toLocal(end.at),
      asked: end.asked ?? wasStopped(details, end),
    }));
  }

  measure(): void {
    this.#usage.update(this.containers.filter(({ isSilent }) => !isSilent));
  }

  usageOf(container: DockerContainer): Usage | undefined {
    return container.isSilent ? { cpuPercent: null, memoryBytes: null } : this.#usage.of(container);
  }

  describe(): ReturnType<Runtime['describe']> {
    const { id, version, api } = this.engine;
    const { runs, restarting } = this.remembered;
    const silent = this.#silent.map((place) => this.#details.get(place)?.name ?? place.slice(0, 12));
    return {
      system: { id: `docker ${id}`, name: 'Docker', role: 'keeper' },
      services: servicesOf(this.containers, runs, new Set(restarting.keys())),
      pending: pendingOf(this.#usage.isPending && { kind: 'rates', timeoutMs: 10_000 }),
      notices: silent.length > 0 ? [`Docker does not answer for ${formatList(silent)}, so its state is not known`] : [],
      facts: { Docker: `${version}, API ${api.prefix.slice('/v'.length)}` },
    };
  }

  output({ details }: DockerContainer, query: OutputQuery): AsyncIterable<OutputStream> {
    const sinceSec = query.sinceSec ?? (query.follow && this.#outputSince.get(details.id));
    return this.engine.output(details, { ...query, sinceSec });
  }

  runScript({ details }: DockerContainer, script: string, signal?: AbortSignal): Promise<string> {
    return this.engine.runScript(details, script, signal);
  }

  async requestStop({ details }: DockerContainer, purpose: StopPurpose): Promise<void> {
    const stopping = this.engine.stop(details, purpose === 'restart' ? 'restart' : 'stop');
    // If it fails later, the start that follows tells why.
    const settled = stopping.catch(() => {});
    if (purpose === 'restart') this.remembered.restarting.set(details.id, settled);
    await waitAtMost(refusalMs, stopping);
  }

  forceStop({ place }: DockerContainer): Promise<void> {
    return this.engine.kill(place);
  }

  close(): void {
    this.engine.api.close();
  }

  async #follow(events: ReturnType<typeof jsonLines>): Promise<void> {
    try {
      for await (const event of events) this.#changed.add(this.remembered.runs.addEvent(event) ?? '');
      this.#failure = new SourceError('the engine closed the connection');
    } catch (error) {
      this.#failure = error;
    }
  }

  /** Null for a container that is not shown. */
  #readDetails(id: string, reply: unknown): Details | null {
    const details = reply ? readDetails(id, reply, this.selection.labels[0]?.replace(/=.*/s, '')) : null;
    return details?.isOneOff ? null : details;
  }

  /** False if it has been removed. */
  #take(id: string, reply: unknown): boolean {
    if (this.#listed.delete(id) && this.#silent.includes(id))
      this.#outputSince.set(id, Math.floor(this.remembered.clock.now() / 1000));
    const details = this.#readDetails(id, reply);
    if (!details) return false;
    if (details.startedAt !== this.#details.get(id)?.startedAt) this.remembered.restarting.delete(id);
    this.#details.set(id, details);
    return true;
  }

  readonly #toContainer = keepUnchanged((details: Details, service: string, program: string | undefined) => {
    const { runs, clock } = this.remembered;
    return toContainer(details, { service, program, host: this.engine.host }, runs, clock);
  });

  #name(): DockerContainer[] {
    const { names } = this.remembered;
    const all = [...this.#details.values()].sort(
      (a, b) => a.name.length - b.name.length || compareText(a.name, b.name),
    );
    names.learn(all.map(prefixedName));
    return [...groupBy(all, (details) => names.label(prefixedName(details)))].flatMap(([service, own]) => {
      const programs = unique(own.map(({ commandHash }) => commandHash));
      // Containers that only a label or a name puts together may well do different work.
      const programOf = (details: Details): string | undefined =>
        programs.length > 1 && details.project === null
          ? own.find(({ commandHash }) => commandHash === details.commandHash)?.name
          : undefined;
      return own.map((details) => this.#toContainer(details, service, programOf(details)));
    });
  }

  /** A machine collects the remains of `docker run`, which are no fleet. */
  #withoutLeftovers(containers: readonly DockerContainer[]): DockerContainer[] {
    const since = this.remembered.clock.now() - pastMs;
    const isWanted = ({ details }: DockerContainer): boolean =>
      isRunning(details) || details.isLabelled || details.restartPolicy !== 'no' || (details.finishedAt ?? 0) > since;
    const services = new Set(containers.filter(isWanted).map(({ service }) => service));
    return containers.filter(
      ({ service, details, isRunning }) => services.has(service) && (isRunning || !details.isSwarmTask),
    );
  }

  async #refuseProject(project: string): Promise<never> {
    const key = 'com.docker.compose.project';
    const query = { all: true, filters: JSON.stringify({ label: [key] }) };
    const all = asList(await this.engine.api.call('/containers/json', { query }));
    const others = unique(all.flatMap((one) => asName(valueAt(one, 'Labels', key)) ?? [])).sort();
    throw new RefusedError(
      `no Compose project ${asName(project)}${others.length > 0 ? `; there is ${formatList(others)}` : ''}`,
    );
  }
}
