import * as v from 'valibot';
import { readJsonFile } from '../../../text/json-file.ts';

/* The parts of Beekeeper's own files that hivetop needs. To Perl, 1883 and "1883" are the same, and so are 1 and true. */

const text = v.pipe(v.union([v.string(), v.number()], 'must be text'), v.transform(String));
const name = v.pipe(text, v.regex(/^[\w.-]+$/, 'must hold only letters, digits, "_", "." and "-"'));
const flag = v.pipe(
  v.union([v.boolean(), v.number(), v.string()], 'must be true or false'),
  v.transform((value) => Boolean(value) && value !== '0'),
);
const count = v.pipe(text, v.regex(/^\d+$/, 'must be a whole number'), v.transform(Number));
const host = v.pipe(
  v.string(),
  v.regex(/^([\w.-]+|[\da-f.]*:[\da-f.]*:[\da-f:.]*)$/i, 'must be a host without a port'),
);
const portRange = 'must be from 1 to 65535';

const bus = v.object({
  bus_id: name,
  bus_role: v.nullish(name),
  host: v.nullish(v.union([host, v.pipe(v.array(host), v.nonEmpty('must name a host'))]), 'localhost'),
  port: v.nullish(v.pipe(count, v.minValue(1, portRange), v.maxValue(65_535, portRange))),
  tls: v.nullish(flag),
  username: v.nullish(text),
  password: v.nullish(text),
  default: v.nullish(flag),
  auth_salt: v.nullish(text),
});

const pool = v.object({
  pool_id: text,
  bus_id: text,
  workers: v.nullish(
    v.record(v.string(), v.object({ worker_count: v.nullish(count), workers_count: v.nullish(count) })),
    {},
  ),
});

export type BusConfig = v.InferOutput<typeof bus>;
export type PoolConfig = v.InferOutput<typeof pool>;

export function readBuses(file: string): Promise<readonly BusConfig[]> {
  return readJsonFile(file, v.array(bus));
}

export function readPools(file: string): Promise<readonly PoolConfig[]> {
  return readJsonFile(file, v.array(pool));
}
