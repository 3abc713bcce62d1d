import { compareText } from '../collections.ts';
import type { Thresholds } from '../model/thresholds.ts';
import { formatDuration, formatList } from '../text/format.ts';
import { queueRules, type Rule, serviceRules, sharedCounterRules } from './health-rules.ts';
import type { History } from './history.ts';
import type { Finding, MergedFleet, QueueRow, ServiceRow, ServiceState, SourceStatus } from './snapshot.ts';

const worstFirst: readonly Finding['kind'][] = [
  'unreachable',
  'down',
  'crashing',
  'errors',
  'unserved',
  'stuck',
  'short',
  'memory',
  'busy',
  'backlog',
  'stale',
  'unreadable',
  'empty',
];

function sourceTrouble(source: SourceStatus, census: MergedFleet, now: number): Pick<Finding, 'kind' | 'text'> | null {
  if (source.state === 'connecting') return null;
  if (source.state !== 'connected') {
    const age = source.seenAt === null ? '' : `no data for ${formatDuration(now - source.seenAt)}, `;
    return { kind: source.state === 'stale' ? 'stale' : 'unreachable', text: `${age}${source.error}` };
  }
  const found = census.origins.some(
    ({ source: name, observation }) =>
      name === source.name &&
      (observation.workers.length || observation.services?.length || observation.queues?.length),
  );
  return found ? null : { kind: 'empty', text: `nothing found; looked for ${source.looksFor}` };
}

/** For each scope, the findings of each row, by its key. */
type Standing = Readonly<Record<Finding['scope'], Map<string, readonly Finding[]>>>;

function noneStanding(): Standing {
  return { source: new Map(), system: new Map(), queue: new Map(), service: new Map() };
}

const noFindings: readonly Finding[] = [];

/** Runs the health rules, and remembers since when each finding has stood. */
export class Health {
  #standing = noneStanding();

  constructor(
    private readonly thresholds: Thresholds,
    private readonly history: History,
  ) {}

  /** Gives the findings, and the services with the state that follows from them. */
  assess(
    census: MergedFleet,
    sources: readonly SourceStatus[],
    now: number,
  ): { findings: Finding[]; services: ServiceRow[] } {
    const { thresholds, history } = this;
    const standing = noneStanding();
    const byKind = new Map(worstFirst.map((kind): [Finding['kind'], Finding[]] => [kind, []]));
    const apply = <Row extends { name: string }>(
      rules: readonly Rule<Row>[],
      row: Row,
      scope: Finding['scope'],
      key: string,
      title: string,
    ): readonly Finding[] => {
      const before = this.#standing[scope].get(key) ?? noFindings;
      let found = noFindings;
      for (const { kind, check } of rules) {
        const known = before.find((finding) => finding.kind === kind);
        const phrase = check(row, { now, thresholds, history, raised: known !== undefined });
        if (phrase === null) continue;
        const id = known?.id ?? `${kind} ${scope} ${key}`;
        const finding = { id, kind, scope, subject: row.name, text: `${title}: ${phrase}`, since: known?.since ?? now };
        byKind.get(kind)?.push(finding);
        found = [...found, finding];
      }
      if (found.length > 0) standing[scope].set(key, found);
      return found;
    };

    for (const source of sources) {
      const trouble = sourceTrouble(source, census, now);
      if (trouble)
        apply([{ kind: trouble.kind, check: () => trouble.text }], source, 'source', source.name, source.name);
    }
    for (const counter of census.sharedCounters) {
      const whose = counter.services.length > 0 ? ` (${formatList(counter.services, 3)})` : '';
      apply(sharedCounterRules, counter, 'system', counter.id, counter.name + whose);
    }
    const backedUp = new Set<QueueRow>();
    for (const queue of census.queues) {
      const found = queue.origin.stale
        ? noFindings
        : apply(queueRules, queue, 'queue', queue.id, `queue ${queue.name}`);
      if (found.some(({ kind }) => kind !== 'unreadable')) backedUp.add(queue);
    }
    const services = census.services.map((service): ServiceRow => {
      if (service.stale) return service;
      const worst = apply(serviceRules, service, 'service', service.name, service.label)[0]?.kind as
        | ServiceState
        | undefined;
      const state = worst ?? (service.queues.some((queue) => backedUp.has(queue)) ? 'backlog' : service.state);
      return state === service.state ? service : { ...service, state };
    });

    this.#standing = standing;
    const findings = [...byKind.values()].flatMap((kin) => kin.sort((a, b) => compareText(a.subject, b.subject)));
    return { findings, services };
  }
}
