import type { Refusal } from '../../../model/write.ts';
import type { ServiceStatus, SupervisionSpec } from '../../../protocols/pool/protocol.ts';
import { isLate, poolLabel, type ReceivedStatus } from './channel.ts';

/** One service in one pool. */
export type PoolService = {
  readonly heard: ReceivedStatus;
  readonly service: ServiceStatus;
  readonly keeping: SupervisionSpec;
};

export function branchesOf(pools: readonly ReceivedStatus[], name?: string): PoolService[] {
  return pools.flatMap((heard) =>
    heard.status.services.flatMap((service) =>
      service.keeping && (name === undefined || service.name === name)
        ? [{ heard, service, keeping: service.keeping }]
        : [],
    ),
  );
}

export function refusalOf({ heard }: PoolService): Refusal | null {
  const why = isLate(heard) ? 'it has stopped reporting' : heard.status.refusal;
  return why === undefined ? null : { refusal: `${poolLabel(heard.status)} takes no commands: ${why}` };
}
