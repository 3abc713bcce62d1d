import { compareText } from '../collections.ts';
import type { Thresholds } from '../config/settings.ts';
import { formatDuration, formatList } from '../text/format.ts';
import { queueRules, type Rule, serviceRules, sharedCounterRules } from './health-rules.ts';
import type { History } from './history.ts';
import type { Census, Finding, QueueRow, ServiceRow, ServiceState, SourceStatus } from './snapshot.ts';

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

function sourceTrouble(source: SourceStatus, census: Census, now: number): Pick<Finding, 'kind' | 'text'> | null {
  if (source.state === 'connecting') return null;
  if (source.state !== 'connected') {
    const age = source.seenAt === null ? '' : `no data for ${formatDuration(now - source.seenAt)}, `;
    return { kind: source.state === 'stale' ? 'stale' : 'unreachable', text: `${age}${source.error}` };
  }
  const found = census.origins.some(
    ({ source: name, report }) =>
      name === source.name && (report.workers.length || report.services?.length || report.queues?.length),
  );
  return found ? null : { kind: 'empty', text: `nothing found; looked for ${source.looksFor}` };
}

/** Runs the health rules, and remembers since when each finding has stood. */
export class Health {
  #raised = new Map<string, Finding>();

  constructor(
    private readonly thresholds: Thresholds,
    private readonly history: History,
  ) {}

  /** Gives the findings, and the services with the state that follows from them. */
  assess(
    census: Census,
    sources: readonly SourceStatus[],
    now: number,
  ): { findings: Finding[]; services: ServiceRow[] } {
    const found = new Map<string, Finding>();
    const raise = (id: string, finding: Omit<Finding, 'id' | 'since'>): void => {
      found.set(id, { ...finding, id, since: this.#raised.get(id)?.since ?? now });
    };
    const apply = <Row extends { name: string }>(
      rules: readonly Rule<Row>[],
      row: Row,
      scope: Finding['scope'],
      key: string,
      title: string,
    ): Finding['kind'][] =>
      rules.flatMap(({ kind, check }) => {
        const id = `${kind} ${scope} ${key}`;
        const phrase = check(row, {
          now,
          thresholds: this.thresholds,
          history: this.history,
          raised: this.#raised.has(id),
        });
        if (phrase === null) return [];
        raise(id, { kind, scope, subject: row.name, text: `${title}: ${phrase}` });
        return [kind];
      });

    for (const source of sources) {
      const trouble = sourceTrouble(source, census, now);
      if (!trouble) continue;
      raise(`${trouble.kind} source ${source.name}`, {
        kind: trouble.kind,
        scope: 'source',
        subject: source.name,
        text: `${source.name}: ${trouble.text}`,
      });
    }
    for (const counter of census.sharedCounters) {
      const whose = counter.services.length > 0 ? ` (${formatList(counter.services, 3)})` : '';
      apply(sharedCounterRules, counter, 'system', counter.id, counter.name + whose);
    }
    const backedUp = new Set<QueueRow>();
    for (const queue of census.queues) {
      const kinds = queue.origin.stale ? [] : apply(queueRules, queue, 'queue', queue.id, `queue ${queue.name}`);
      if (kinds.some((kind) => kind !== 'unreadable')) backedUp.add(queue);
    }
    const services = census.services.map((service): ServiceRow => {
      if (service.stale) return service;
      const [worst] = apply(serviceRules, service, 'service', service.name, service.label) as ServiceState[];
      const state = worst ?? (service.queues.some((queue) => backedUp.has(queue)) ? 'backlog' : service.state);
      return state === service.state ? service : { ...service, state };
    });

    this.#raised = found;
    const rank = (finding: Finding): number => worstFirst.indexOf(finding.kind);
    return { findings: [...found.values()].sort((a, b) => rank(a) - rank(b) || compareText(a.id, b.id)), services };
  }
}
