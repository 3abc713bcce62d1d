import type { Refusal } from '../../../model/controls.ts';
import type { Keeping, ServiceStatus } from '../../../protocols/pool/protocol.ts';
import { type Heard, isLate, poolLabel } from './channel.ts';

/** One service in one pool. */
export type Branch = { readonly heard: Heard; readonly service: ServiceStatus; readonly keeping: Keeping };

export function branchesOf(pools: readonly Heard[], name?: string): Branch[] {
  return pools.flatMap((heard) =>
    heard.status.services.flatMap((service) =>
      service.keeping && (name === undefined || service.name === name)
        ? [{ heard, service, keeping: service.keeping }]
        : [],
    ),
  );
}

export function refusalOf({ heard }: Branch): Refusal | null {
  const why = isLate(heard) ? 'it has stopped reporting' : heard.status.refusal;
  return why === undefined ? null : { refusal: `${poolLabel(heard.status)} takes no commands: ${why}` };
}
