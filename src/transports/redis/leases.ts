import type { Cluster, Redis } from 'ioredis';
import type { Leases } from '../../model/controls.ts';
import { cleanName } from '../../text/clean.ts';
import { defineScript } from './replies.ts';

const take = defineScript(`
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return holder end
redis.call('SET', KEYS[1], ARGV[1], 'PX', 15000)
return false`);

const release = defineScript(`
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end`);

/** One expiring key for each service, named `<keyPrefix><service>`. */
export function redisLeases(client: Redis | Cluster, keyPrefix: string): Leases {
  return {
    async take(service, holder) {
      const other = await take(client, [keyPrefix + service], [holder]);
      return typeof other === 'string' ? cleanName(other) : null;
    },
    async release(service, holder) {
      await release(client, [keyPrefix + service], [holder]);
    },
  };
}
