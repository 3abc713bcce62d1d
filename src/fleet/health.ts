import { compareText, groupBy } from '../collections.ts';
import type { Thresholds } from '../model/thresholds.ts';
import { keepUnchanged } from '../systems/kit/unchanged.ts';
import { formatDuration, formatList } from '../text/format.ts';
import { hasMixedErrors, serviceRules, sharedCounterRules } from './health-rules.ts';
import type { History } from './history.ts';
import { LastLook, onsetStepMs } from './onset.ts';
import { queueRules } from './queue-rules.ts';
import type { Rule, RuleContext } from './rule.ts';
import type { Finding, MergedFleet, Origin, QueueRow, ServiceRow, ServiceState, SourceStatus } from './snapshot.ts';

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
  'failed',
  'stale',
  'unreadable',
  'empty',
];

/** Ends the text of a finding that can no longer be judged. */
export const unknownSuffix = ' (when last seen; not known now)';

/** How long such a finding stays if its sources do answer. */
const unknownForMs = 300_000;

/** It may hold more than it shows now. */
export function isIncomplete({ state, searching, unreadable }: SourceStatus): boolean {
  return state !== 'connected' || searching || unreadable.length > 0;
}

export function isEmptySource({ name }: SourceStatus, { origins }: MergedFleet): boolean {
  return !origins.some(({ source, isEmpty }) => source === name && !isEmpty);
}

/** Its system is known to be there, or a keeper's workers take jobs from queues that no source shows. */
function mayHideQueues({ name }: SourceStatus, { origins, services }: MergedFleet): boolean {
  return (
    origins.some(({ source, observation }) => source === name && observation.system.hidesEmptyQueues) ||
    services.some(
      ({ queues, workers }) =>
        queues.length === 0 &&
        workers.some(({ parts }) => parts[0]?.worker.queues && parts.every(({ origin }) => !origin.hasQueues)),
    )
  );
}

function sourceTrouble(source: SourceStatus, fleet: MergedFleet, now: number): Pick<Finding, 'kind' | 'text'> | null {
  if (source.state === 'connecting') return null;
  if (source.state !== 'connected') {
    const age = source.seenAt === null ? '' : `no data for ${formatDuration(now - source.seenAt)}, `;
    return { kind: source.state === 'stale' ? 'stale' : 'unreachable', text: `${age}${source.error}` };
  }
  if (source.unreadable.length > 0) return { kind: 'unreadable', text: source.unreadable.join('; ') };
  if (source.searching || !isEmptySource(source, fleet) || mayHideQueues(source, fleet)) return null;
  return { kind: 'empty', text: `nothing found; looked for ${source.looksFor}` };
}

/** A finding, how large it is, when it was last seen to hold, and the systems that showed it. */
type Raised = {
  readonly finding: Finding;
  readonly size: number;
  readonly seenAt: number;
  readonly origins: readonly Origin[];
};

/** For each scope, what is raised for each row, by the row's id. */
type RaisedByRow = Readonly<Record<Finding['scope'], Map<string, readonly Raised[]>>>;

type Subject = Pick<Finding, 'scope' | 'rowId'> & { readonly title: string; readonly origins: readonly Origin[] };

const noneRaised: readonly Raised[] = [];

function noRows(): RaisedByRow {
  return { source: new Map(), system: new Map(), queue: new Map(), service: new Map() };
}

function asUnknown(raised: Raised): Raised {
  const { finding } = raised;
  return finding.unknown
    ? raised
    : { ...raised, finding: { ...finding, unknown: true, text: finding.text + unknownSuffix } };
}

function largestFirst(a: Raised, b: Raised): number {
  const [one, other] = [a.finding, b.finding];
  return Number(one.unknown) - Number(other.unknown) || b.size - a.size || compareText(one.subject, other.subject);
}

const withState = keepUnchanged((service: ServiceRow, state: ServiceState): ServiceRow => ({ ...service, state }));

/** Runs the health rules, and remembers since when each finding has held. */
export class Health {
  #before = noRows();
  #raised = noRows();
  #now = 0;
  #answeredAt = new Map<string, number | null>();
  /** The last fleet that was judged, and its sources. */
  #judged: LastLook | undefined;
  #pastRevision = 0;

  constructor(
    private readonly thresholds: Thresholds,
    private readonly history: History,
  ) {}

  /** Gives the findings, and the services with the state that follows from them. */
  assess(
    fleet: MergedFleet,
    sources: readonly SourceStatus[],
    now: number,
  ): { findings: Finding[]; services: ServiceRow[] } {
    [this.#before, this.#raised, this.#now] = [this.#raised, noRows(), now];
    this.#answeredAt = new Map(sources.map(({ name, seenAt }) => [name, seenAt]));
    for (const source of sources) {
      const trouble = sourceTrouble(source, fleet, now);
      const rules = trouble ? [{ kind: trouble.kind, check: () => trouble.text }] : [];
      this.#apply(rules, source, { scope: 'source', rowId: source.name, title: source.name, origins: [] });
    }
    for (const counter of fleet.sharedCounters) {
      const title = counter.name + (counter.services.length > 0 ? ` (${formatList(counter.services, 3)})` : '');
      this.#apply(sharedCounterRules, counter, {
        scope: 'system',
        rowId: counter.id,
        title,
        origins: [counter.origin],
      });
    }
    this.#assessQueues(fleet.queues);
    const services: ServiceRow[] = [];
    for (const service of fleet.services) {
      const state = service.stale ? 'stale' : this.#assessService(service);
      services.push(state === service.state ? service : withState(service, state));
    }
    this.#keepUnseen(sources);
    this.#judged = new LastLook(fleet, sources);
    this.#pastRevision = this.history.past.revision;

    const all = Object.values(this.#raised).flatMap((rows) => [...rows.values()].flat());
    const byKind = groupBy(all, ({ finding }) => finding.kind);
    const findings = worstFirst.flatMap(
      (kind) =>
        byKind
          .get(kind)
          ?.sort(largestFirst)
          .map(({ finding }) => finding) ?? [],
    );
    return { findings, services };
  }

  #assessQueues(queues: readonly QueueRow[]): void {
    const byName = groupBy(queues, (queue) => queue.name);
    for (const queue of queues) {
      const { id, name, origin } = queue;
      if (origin.stale) continue;
      const which = byName.get(name)?.length === 1 ? '' : ` (${origin.observation.system.name} at ${origin.source})`;
      this.#apply(queueRules, queue, { scope: 'queue', rowId: id, title: `queue ${name}${which}`, origins: [origin] });
    }
  }

  #assessService(service: ServiceRow): ServiceState {
    const { name, label, origins } = service;
    const ofQueues = service.queues.flatMap(({ id }) => this.#raised.queue.get(id) ?? []);
    const queueHas = (...kinds: Finding['kind'][]): boolean =>
      ofQueues.some(({ finding }) => kinds.includes(finding.kind));
    const hasStuckQueue = queueHas('stuck');
    const raised = this.#apply(
      serviceRules,
      service,
      { scope: 'service', rowId: name, title: label, origins },
      hasStuckQueue,
    );
    const worst = raised.find(({ finding }) => !finding.unknown)?.finding.kind;
    if (worst) return worst as ServiceState;
    if (hasStuckQueue) return 'stuck';
    if (queueHas('backlog', 'unserved')) return 'backlog';
    return raised.length > 0 || hasMixedErrors(service, this.thresholds) ? 'unknown' : service.state;
  }

  #apply<Row extends { name: string }>(
    rules: readonly Rule<Row>[],
    row: Row,
    subject: Subject,
    hasStuckQueue = false,
  ): readonly Raised[] {
    const { scope, rowId, title, origins } = subject;
    const { thresholds, history } = this;
    const now = this.#now;
    const before = this.#before[scope].get(rowId) ?? noneRaised;
    const observedAt = origins.reduce((time, { source }) => Math.min(time, this.#answeredAt.get(source) ?? now), now);
    const context = { now, observedAt, thresholds, history, hasStuckQueue, raised: false, wasWell: false };
    let raised = noneRaised;
    for (const rule of rules) {
      const { kind, check, size, isUnknown } = rule;
      const known = before.length > 0 ? before.find(({ finding }) => finding.kind === kind) : undefined;
      const phrase = check(row, known ? { ...context, raised: true } : context);
      if (phrase !== null) {
        const { since, onset } = this.#date(rule, row, subject, context, known?.finding);
        const finding = {
          id: known?.finding.id ?? `${kind} ${scope} ${rowId}`,
          kind,
          scope,
          rowId,
          subject: row.name,
          text: `${title}: ${phrase}`,
          since,
          onset,
          unknown: false,
        };
        raised = [...raised, { finding, size: size?.(row, context) ?? 0, seenAt: now, origins }];
      } else if (known && isUnknown?.(row)) {
        if (now - known.seenAt < unknownForMs || origins.some(({ stale }) => stale))
          raised = [...raised, asUnknown(known)];
      }
    }
    this.#before[scope].delete(rowId);
    if (raised.length > 0) this.#raised[scope].set(rowId, raised);
    return raised;
  }

  /** A finding is dated when it is raised, and again when more of the past is known. */
  #date<Row>(
    rule: Rule<Row>,
    row: Row,
    subject: Subject,
    context: RuleContext,
    known?: Finding,
  ): Pick<Finding, 'since' | 'onset'> {
    const { now, history } = context;
    if (known && (known.onset === 'known' || history.past.revision === this.#pastRevision)) return known;
    const wasWell = !known && this.#judged?.covers(subject, rule.isUnknown) === true;
    const began = rule.began?.(row, { ...context, wasWell });
    if (!began || began.at > (known?.since ?? now))
      return known ?? { since: now, onset: wasWell ? 'known' : 'unknown' };
    if (began.isFirst) return { since: began.at, onset: 'known' };
    return { since: began.at, onset: began.at < (history.startedAt ?? now) - onsetStepMs ? 'orEarlier' : 'unknown' };
  }

  /** Trouble that can no longer be seen has not cleared. */
  #keepUnseen(sources: readonly SourceStatus[]): void {
    const blind = new Set(sources.filter(isIncomplete).map(({ name }) => name));
    for (const scope of ['system', 'queue', 'service'] as const) {
      for (const [rowId, raised] of this.#before[scope]) {
        const unseen = raised.filter(({ origins }) => origins.some(({ source }) => blind.has(source)));
        if (unseen.length > 0) this.#raised[scope].set(rowId, unseen.map(asUnknown));
      }
    }
  }
}
