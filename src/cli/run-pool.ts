import { basename } from 'node:path';
import { UsageError } from '../errors.ts';
import type { PoolFile } from '../runner/pool-file.ts';
import { type PoolSpec, type StopSignal, serviceDefaults } from '../runner/spec.ts';
import type { FlagValues, Invocation } from './command.ts';
import { flagName } from './flags.ts';
import { hasTerminal, hostPool } from './host-pool.ts';
import { type runFlags, serviceFlags } from './run-flags.ts';

/** The script's name, else the program's. Other words are left alone, as they may hold a secret. */
function nameOf(command: readonly string[]): string {
  const words = command.flatMap((word) => word.trim().split(/\s+/));
  const script = words.slice(0, 3).find((word) => /^[\w./-]+\.[a-z]{1,3}$/.test(word));
  return script
    ? basename(script).replace(/\.\w+$/, '')
    : basename(words.find((word) => !word.includes('=')) || 'worker');
}

function fromFlags(flags: FlagValues<typeof runFlags>, command: readonly string[]): PoolSpec {
  if (!command[0])
    throw new UsageError('name the command after --, as in: hivetop run -- perl daemon.pl; or give --file');
  const { name = nameOf(command), count = serviceDefaults.count, settle = serviceDefaults.settle } = flags;
  const signal = (flags.signal ?? serviceDefaults.signal) as StopSignal;
  return { name, services: [{ ...flags, name, command, count, settle, signal, queues: flags.queue }] };
}

async function fromFile(file: string, { flags, rest }: Invocation<typeof runFlags>): Promise<PoolFile> {
  if (rest.length > 0) throw new UsageError('give a command after -- or a pool file, not both');
  for (const key of Object.keys(serviceFlags) as (keyof typeof serviceFlags)[]) {
    const given = [flags[key]].flat().some((value) => value !== undefined && value !== false);
    if (given) throw new UsageError(`${flagName(key)} does not go with --file; set it for a service in the file`);
  }
  return (await import('../runner/pool-file.ts')).readPoolFile(file);
}

export async function runPool(invocation: Invocation<typeof runFlags>): Promise<number> {
  const { flags, operands, rest } = invocation;
  if (operands.length > 0) {
    throw new UsageError('put the command after --, a broker after --to, and a pool file after --file');
  }
  const spec: PoolFile = flags.file ? await fromFile(flags.file, invocation) : fromFlags(flags, rest);
  const to = flags.to ?? (process.env.HIVETOP_TO || spec.to);
  const view = to === undefined && hasTerminal() ? 'dashboard' : 'output';
  return hostPool(
    { ...spec, name: flags.pool ?? spec.name },
    { flags, to, view, maxLogMb: flags.maxLogMb ?? spec.maxLogMb },
  );
}
