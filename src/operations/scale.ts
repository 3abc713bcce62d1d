import { UsageError } from '../errors.ts';
import type { Origin, ServiceRow } from '../fleet/snapshot.ts';
import type { Session } from '../session.ts';
import { formatList, plural } from '../text/format.ts';
import { type Proposal, type ProposalOptions, prepare, propose } from './proposal.ts';
import { findService } from './targets.ts';

function scalers(session: Session, service: ServiceRow): Origin[] {
  return service.origins.filter((origin) => session.controls(origin).scale);
}

export function canScale(session: Session, service: ServiceRow): boolean {
  return scalers(session, service).length > 0;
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
    const systems = formatList(service.origins.map(({ observation }) => observation.system.name));
    throw new UsageError(
      `${service.label} cannot be scaled through ${systems}; add the source that starts its workers`,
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
  await prepare(session, [origin]);
  return propose(session, request, options);
}
