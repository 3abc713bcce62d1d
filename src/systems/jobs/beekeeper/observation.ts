import { groupBy, unique } from '../../../collections.ts';
import type { Observation, ServiceObservation, SystemInfo, WorkerObservation } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import type { Bus } from '../../../protocols/beekeeper/bus.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatList, plural } from '../../../text/format.ts';
import { auxiliaryClasses, supervisorClass } from './classes.ts';
import { expectedWorkers, type PoolPlans } from './expected.ts';
import type { Member } from './member.ts';
import { blindPatienceMs } from './patience.ts';
import { maxWorkers, type Roster } from './roster.ts';

type ObservationContext = {
  readonly bus: Bus;
  readonly plans: PoolPlans;
  /** A supervisor has answered lately. */
  readonly supervised: boolean;
  readonly now: number;
  /** When the workers' figures were last taken. */
  readonly figuresAt: number;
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

function serviceObservations(roster: Roster, { plans, bus, now }: ObservationContext): ServiceObservation[] {
  const expected = expectedWorkers(roster, roster.isComplete(now) ? plans.pools : [], bus.id);
  const crashes = groupBy(roster.crashes, (crash) => crash.service);
  const names = new Set([...expected.keys(), ...crashes.keys()]);
  for (const member of roster.members.values()) names.add(member.service);
  return [...names].map((name) => ({
    name,
    shortName: name.replace(/(?<=.)::Worker$/, ''),
    expectedWorkers: expected.get(name),
    crashes: crashes.get(name),
    auxiliary: auxiliaryClasses.has(name),
  }));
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
function unmeasuredHosts(members: readonly Member[]): Set<string> {
  const supervisors = members.filter((member) => member.identity.class === supervisorClass);
  const hosts = new Set(supervisors.map(({ pool }) => pool.host));
  for (const { pool, stuck } of supervisors) if (!stuck) hosts.delete(pool.host);
  return hosts;
}

export function buildObservation(roster: Roster, context: ObservationContext): Observation {
  const { bus, supervised, now } = context;
  const members = [...roster.members.values()];
  const complete = roster.isComplete(now);
  const unconfirmed = members.filter((member) => !roster.isConfirmed(member, now));
  const unmeasured = unmeasuredHosts(members);
  const usage = supervised
    ? 'the supervisor measures it every 5 s, on Linux only, and its first CPU figure is not used'
    : "it takes the pool's supervisor to measure it, and none answers";
  const elsewhere = roster.hasHeardRound(now) ? members.filter((member) => !member.pool.firstHand) : [];
  const workers: WorkerObservation[] = [];
  for (const member of members)
    workers.push(
      member.toObservation(now, context.figuresAt, complete, supervised && !unmeasured.has(member.pool.host)),
    );
  return {
    system,
    workers,
    services: serviceObservations(roster, context),
    unknown: { ...unknownRates, cpuPercent: usage, memoryBytes: usage },
    pending: pendingOf(
      (!complete ||
        unconfirmed.some((member) => !member.rates || member.isLate) ||
        members.some((member) => !member.stuck && member.bornAt !== null && !member.rates)) && {
        kind: 'rates',
        timeoutMs: samplingMs,
      },
      (unconfirmed.length > 0 || !roster.hasHeardRound(now)) && { kind: 'workers', timeoutMs: samplingMs },
    ),
    notices: [...notices(roster, context)],
    facts: {
      bus: `${bus.id}, role ${bus.role}`,
      errors: 'an upper bound, as Beekeeper counts an uncaught exception twice',
      memory: 'resident, less shared',
      ...(elsewhere.length > 0 && {
        'pools on other brokers': formatList(unique(elsewhere.map((member) => cleanName(member.pool.id)))),
      }),
    },
  };
}
