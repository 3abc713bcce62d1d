import { UsageError } from '../errors.ts';
import type { Origin, ServiceRow } from '../fleet/snapshot.ts';
import { hasProcess, workerLabel } from '../fleet/workers.ts';
import type { Session } from '../session.ts';
import { formatList, plural } from '../text/format.ts';
import { isManager } from './nesting.ts';
import { type Proposal, type ProposalOptions, prepare, propose } from './proposal.ts';
import { findService } from './targets.ts';
import { partFor } from './worker-actions.ts';

function scalers(session: Session, service: ServiceRow): Origin[] {
  return service.origins.filter((origin) => session.controls(origin).scale);
}

export function canScale(session: Session, service: ServiceRow): boolean {
  return scalers(session, service).length > 0;
}

/** For workers that nothing here starts, and that have pools: `count` processes are spread evenly over these. */
async function proposePoolSizes(
  session: Session,
  service: ServiceRow,
  count: number,
  options: ProposalOptions,
): Promise<Proposal> {
  const workers = service.workers.filter(hasProcess);
  if (count < workers.length)
    throw new UsageError(
      `${service.label} has ${plural(workers.length, 'worker')}, and each pool needs a process; to stop workers, add the source that starts them`,
    );
  await prepare(session, service.origins, workers);
  const pools = workers.map((row) => {
    const part = partFor(session, row, 'grow');
    const size = part && session.controls(part.origin).poolSize?.(part.worker);
    if (!part || !size) throw new UsageError(`the size of the pool of worker ${workerLabel(row)} is not known`);
    return { ...part, size };
  });
  const parts = pools
    .sort((a, b) => b.size - a.size)
    .flatMap(({ origin, worker, size }, at) => {
      const by = Math.ceil((count - at) / pools.length) - size;
      const resize = session.controls(origin).workerActions?.[by > 0 ? 'grow' : 'shrink'];
      return resize && by !== 0 ? { origin, plan: () => resize(worker, Math.abs(by)) } : [];
    });
  const processes = plural(count, 'pool process', 'pool processes');
  if (parts.length === 0) throw new UsageError(`${service.label} has ${processes} already`);
  return propose(
    session,
    { action: 'scale', title: `Scale ${service.label} to ${processes}`, subject: service.label, parts },
    options,
  );
}

export async function proposeScale(
  session: Session,
  name: string,
  count: number,
  options: ProposalOptions = {},
): Promise<Proposal> {
  const service = findService(session.fleet.whole(), name);
  const [origin, ...others] = scalers(session, service);
  const scale = origin && session.controls(origin).scale;
  if (!origin || !scale) {
    if (service.workers.some((row) => partFor(session, row, 'grow')))
      return proposePoolSizes(session, service, count, options);
    const systems = formatList(service.origins.map(({ observation }) => observation.system.name));
    const isManaged = session.fleet
      .whole()
      .workers.some((row) => isManager(row) && service.workers.some(({ parentId }) => parentId === row.id));
    throw new UsageError(
      isManaged
        ? `${systems} decides by its own config how many workers ${service.label} has; change that, and restart it`
        : `${service.label} cannot be scaled through ${systems}; add the source that starts its workers`,
    );
  }
  if (others.length > 0) {
    throw new UsageError(
      `${service.label} is kept by ${formatList([origin, ...others].map(({ source }) => source))}; name only one of them`,
    );
  }
  const request = {
    action: 'scale',
    title: `Scale ${service.label} to ${plural(count, 'worker')}`,
    subject: service.label,
    parts: [{ origin, plan: () => scale(service.name, count) }],
    takesOut: count === 0 ? service.workers : [],
  };
  await prepare(session, [origin], service.workers);
  return propose(session, request, options);
}
