import { groupBy, unique } from '../../../collections.ts';
import type { Observation, ServiceObservation, SystemInfo, WorkerObservation } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import type { Bus } from '../../../protocols/beekeeper/bus.ts';
import { formatCount, formatList, plural } from '../../../text/format.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';
import { auxiliaryClasses, supervisorClass } from './classes.ts';
import { expectedWorkers, type PoolPlans } from './expected.ts';
import type { Member, Service } from './member.ts';
import { maxWorkers } from './member-index.ts';
import { blindPatienceMs } from './patience.ts';
import type { Crash, Roster } from './roster.ts';

type ObservationContext = {
  readonly bus: Bus;
  readonly plans: PoolPlans;
  /** A supervisor has answered lately. */
  readonly supervised: boolean;
  readonly now: number;
};

export const system: SystemInfo = { id: 'beekeeper', name: 'Beekeeper', role: 'keeper' };

/** Long enough to find that a worker which gives no report is stuck. */
const samplingMs = blindPatienceMs + 2000;

const awaitingReport = 'a worker reports every 5 s, and its rates are unknown while it starts or is stuck';
const unknownRates = {
  jobsPerSec: awaitingReport,
  notificationsPerSec: awaitingReport,
  errorsPerSec: awaitingReport,
  loadPercent: awaitingReport,
};

export function nobodyAnswers({ role }: Bus): string {
  return `no supervisor answers and no worker reports under role "${role}"; is a pool running, and is ?role= its bus_role?`;
}

function serviceObservation(name: string, expectedWorkers?: number, crashes?: readonly Crash[]): ServiceObservation {
  const shortName = name.replace(/(?<=.)::Worker$/, '');
  return { name, shortName, expectedWorkers, crashes, auxiliary: auxiliaryClasses.has(name) };
}

const keptService = keepUnchanged(({ name }: Service, expectedWorkers?: number, crashes?: readonly Crash[]) =>
  serviceObservation(name, expectedWorkers, crashes),
);

function serviceObservations(roster: Roster, { plans, bus, now }: ObservationContext): ServiceObservation[] {
  const expected = expectedWorkers(roster, roster.isComplete(now) ? plans.pools : [], bus.id);
  const crashes = groupBy(roster.crashes, (crash) => crash.service);
  const byName = new Map<string, ServiceObservation>();
  for (const name of [...expected.keys(), ...crashes.keys()])
    byName.set(name, serviceObservation(name, expected.get(name), crashes.get(name)));
  for (const service of roster.members.services.values()) {
    const { name, members } = service;
    if (members.size > 0) byName.set(name, keptService(service, expected.get(name), crashes.get(name)));
  }
  return [...byName.values()];
}

function* notices(roster: Roster, { plans, bus, supervised, now }: ObservationContext): Iterable<string> {
  if (!supervised && roster.hasHeardRound(now)) {
    yield roster.members.size > 0 ? 'no supervisor answers, so CPU and memory are unknown' : nobodyAnswers(bus);
  }
  if (roster.malformed > 0) yield `${plural(roster.malformed, 'malformed status message')} skipped`;
  if (roster.overflowed) yield `only the first ${formatCount(maxWorkers)} workers are shown`;
  if (plans.problem) yield plans.problem;
}

/** Another host's supervisor goes on listing the last CPU and memory that these hosts gave. */
function unmeasuredHosts(roster: Roster): Set<string> {
  const supervisors = [...(roster.members.services.get(supervisorClass)?.members ?? [])];
  const hosts = new Set(supervisors.map(({ pool }) => pool.host));
  for (const { pool, stuck } of supervisors) if (!stuck) hosts.delete(pool.host);
  return hosts;
}

type ObservedWorkers = { workers: WorkerObservation[]; awaitsRates: boolean; hasUnconfirmed: boolean };

function awaitsRates(member: Member, isConfirmed: boolean): boolean {
  if (member.rates) return !isConfirmed && member.isLate;
  return !isConfirmed || (!member.stuck && member.bornAt !== null);
}

/** Service by service, which is the order in which the fleet goes through them. */
function observeWorkers(roster: Roster, { supervised, now }: ObservationContext): ObservedWorkers {
  const complete = roster.isComplete(now);
  const unmeasured = unmeasuredHosts(roster);
  const observed: ObservedWorkers = { workers: [], awaitsRates: !complete, hasUnconfirmed: false };
  for (const { members, figuresAt } of roster.members.services.values()) {
    for (const member of members) {
      const isConfirmed = roster.isConfirmed(member, now);
      observed.hasUnconfirmed ||= !isConfirmed;
      observed.awaitsRates ||= awaitsRates(member, isConfirmed);
      const isMeasured = supervised && !unmeasured.has(member.pool.host);
      observed.workers.push(member.toObservation(now, figuresAt, complete, isMeasured));
    }
  }
  return observed;
}

export function buildObservation(roster: Roster, context: ObservationContext): Observation {
  const { bus, supervised, now } = context;
  const { workers, awaitsRates, hasUnconfirmed } = observeWorkers(roster, context);
  const usage = supervised
    ? 'the supervisor measures it every 5 s, on Linux only, and its first CPU figure is not used'
    : "it takes the pool's supervisor to measure it, and none answers";
  const pools = roster.hasHeardRound(now) ? roster.members.pools : [];
  const elsewhere = pools.filter((pool) => !pool.firstHand && pool.members.size > 0).map(({ shown }) => shown.pool);
  return {
    system,
    workers,
    services: serviceObservations(roster, context),
    unknown: { ...unknownRates, cpuPercent: usage, memoryBytes: usage },
    pending: pendingOf(
      awaitsRates && { kind: 'rates', timeoutMs: samplingMs },
      (hasUnconfirmed || !roster.hasHeardRound(now)) && { kind: 'workers', timeoutMs: samplingMs },
    ),
    notices: [...notices(roster, context)],
    facts: {
      bus: `${bus.id}, role ${bus.role}`,
      errors: 'an upper bound, as Beekeeper counts an uncaught exception twice',
      memory: 'resident, less shared',
      ...(elsewhere.length > 0 && {
        'pools on other brokers': formatList(unique(elsewhere)),
      }),
    },
  };
}
