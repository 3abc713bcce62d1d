import { basename, dirname, resolve } from 'node:path';
import * as v from 'valibot';
import { maxWorkers } from '../protocols/pool/protocol.ts';
import { readJsonFile } from '../text/json-file.ts';
import { maxLogMb, type PoolSpec, serviceDefaults, stopSignals } from './spec.ts';

const word = v.pipe(v.string(), v.excludes('\0', 'must not hold a NUL character'));
const text = v.pipe(word, v.nonEmpty());
const seconds = v.pipe(v.number(), v.minValue(0), v.maxValue(86_400));

function isRegex(source: string): boolean {
  try {
    return Boolean(new RegExp(source));
  } catch {
    return false;
  }
}

const pattern = v.optional(v.pipe(text, v.check(isRegex, 'must be a valid regex')));
const signal = v.pipe(
  v.string(),
  v.transform((name) => name.toUpperCase().replace(/^SIG/, '')),
  v.picklist(stopSignals),
);

const service = v.pipe(
  v.strictObject({
    command: v.pipe(
      v.union([v.array(word), word]),
      v.check((command) => Boolean(command[0]), 'must name a program'),
    ),
    count: v.optional(v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(maxWorkers)), serviceDefaults.count),
    shell: v.optional(v.boolean()),
    cwd: v.optional(text),
    env: v.optional(v.record(text, v.pipe(v.union([word, v.number(), v.boolean()]), v.transform(String)))),
    ok: pattern,
    fail: pattern,
    start: pattern,
    idle: pattern,
    ready: pattern,
    queue: v.optional(v.union([v.array(text), text]), []),
    signal: v.optional(signal, serviceDefaults.signal),
    drains: v.optional(v.boolean()),
    stopFirst: v.optional(v.boolean()),
    settle: v.optional(seconds, serviceDefaults.settle),
    killAfter: v.optional(seconds),
  }),
  v.forward(
    v.check(
      ({ command, shell }) => shell === true || typeof command !== 'string' || !/\s/.test(command),
      'must be a list of words, as in ["perl", "daemon.pl"], unless "shell" is true',
    ),
    ['command'],
  ),
);

const poolFile = v.strictObject({
  pool: v.optional(text),
  to: v.optional(text),
  maxLogMb: v.optional(v.pipe(v.number(), v.minValue(0), v.maxValue(maxLogMb))),
  services: v.pipe(
    v.record(text, service),
    v.check((services) => Object.keys(services).length > 0, 'must name at least one service'),
  ),
});

export type PoolFile = PoolSpec & { readonly to?: string; readonly maxLogMb?: number };

/** Workers run in the file's folder, and a `cwd` is taken from there. */
export async function readPoolFile(path: string): Promise<PoolFile> {
  const { pool, services, ...publishing } = await readJsonFile(path, poolFile);
  return {
    name: pool ?? basename(path).replace(/(?<=.)\..*/, ''),
    ...publishing,
    services: Object.entries(services).map(([name, { command, queue, cwd = '.', ...rest }]) => ({
      ...rest,
      name,
      command: [command].flat(),
      queues: [queue].flat(),
      cwd: resolve(dirname(path), cwd),
    })),
  };
}
