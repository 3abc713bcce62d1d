import { hostname } from 'node:os';
import { getOrAdd } from '../../../collections.ts';
import { describeError } from '../../../errors.ts';
import { cleanName } from '../../../text/clean.ts';
import { supervisorClass } from './classes.ts';
import { findConfigFile } from './config-files.ts';
import type { PoolConfig } from './config-schema.ts';
import type { Pool } from './member.ts';
import type { Roster } from './roster.ts';

export type PoolPlans = { readonly pools: readonly PoolConfig[]; readonly problem?: string };

/** pool.config.json. Watching works without it, so a bad one is only told of. */
export async function readPoolPlans(): Promise<PoolPlans> {
  const file = findConfigFile('pool.config.json');
  try {
    return { pools: file ? await (await import('./config-schema.ts')).readPools(file) : [] };
  } catch (error) {
    return { pools: [], problem: `configured worker counts are unknown: ${describeError(error)}` };
  }
}

/** How many workers each service should have. A pool that was never seen to run may be off on purpose. */
export function expectedWorkers(roster: Roster, plans: readonly PoolConfig[], busId: string): Map<string, number> {
  const expected = new Map<string, number>();
  const add = (service: string, count: number): unknown =>
    expected.set(service, getOrAdd(expected, service, () => 0) + count);
  const planned = new Set<Pool>();
  for (const plan of plans) {
    // Another bus of the group may share this broker.
    const running = roster.members.pools.filter(
      (pool) => pool.id === plan.pool_id && (plan.bus_id === busId || pool.firstHand),
    );
    // Each host has a file of its own. Only a machine that runs no such pool holds it as a copy of the others'.
    const local = running.filter((pool) => pool.host === hostname());
    for (const pool of local.length > 0 ? local : running) {
      planned.add(pool);
      if (!plan.workers[supervisorClass]) add(supervisorClass, 1);
      // To Beekeeper a worker_count of 0 is no count, and only workers_count can turn a class off.
      for (const [name, counts] of Object.entries(plan.workers)) {
        add(cleanName(name), counts.worker_count || (counts.workers_count ?? 1));
      }
    }
  }
  if (expected.size === 0) return expected;
  for (const { service, pool } of roster.members.all()) {
    if (expected.has(service.name) && pool.firstHand && !planned.has(pool)) add(service.name, 1);
  }
  return expected;
}
