import type { Refusal } from '../../../model/write.ts';
import type { ServiceStatus, SupervisionSpec } from '../../../protocols/pool/protocol.ts';
import { isLate, poolLabel, type ReceivedStatus } from './channel.ts';

/** One service in one pool. */
export type PoolService = {
  readonly received: ReceivedStatus;
  readonly service: ServiceStatus;
  readonly keeping: SupervisionSpec;
};

export function poolServices(pools: readonly ReceivedStatus[], name?: string): PoolService[] {
  return pools.flatMap((received) =>
    received.status.services.flatMap((service) =>
      service.keeping && (name === undefined || service.name === name)
        ? [{ received, service, keeping: service.keeping }]
        : [],
    ),
  );
}

export function refusalOf({ received }: PoolService): Refusal | null {
  const why = isLate(received) ? 'it has stopped reporting' : received.status.refusal;
  return why === undefined ? null : { refusal: `${poolLabel(received.status)} takes no commands: ${why}` };
}
