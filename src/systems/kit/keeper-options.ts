import { UsageError } from '../../errors.ts';
import type { SourceAddress } from '../../model/address.ts';
import type { WorkerObservation } from '../../model/observation.ts';
import type { SourceOptions } from '../../model/source.ts';
import { signalNumber } from '../../process/signals.ts';
import { cleanName } from '../../text/clean.ts';
import type { Command } from '../profiles/command.ts';
import { Matchers } from './output-matchers.ts';

const patternNames = ['ok', 'fail', 'start', 'idle'] as const;

/** The URL parameters that every keeper takes. */
export const keeperParams = [...patternNames, 'queues'] as const;

/** What the user has said of a keeper's workers, in its URL or in the context. */
export type KeeperOptions = {
  readonly matchers: Matchers;
  /** To be spread into a worker. The user's word comes before the command line's. */
  queuesOf(service: string, command: Command | undefined): Pick<WorkerObservation, 'queues' | 'queueSystem'>;
};

/** Throws a UsageError for a parameter that is given and empty. */
export function param({ params, label }: SourceAddress, name: string): string | undefined {
  const value = params.get(name);
  if (value === '') throw new UsageError(`${label}: ${name}= is empty`);
  return value ?? undefined;
}

/** `?stopsignal=`, for a keeper that takes it. */
export function givenStopSignal(address: SourceAddress): number | undefined {
  const name = param(address, 'stopsignal');
  const signal = name === undefined ? undefined : signalNumber(name);
  if (name !== undefined && !signal) throw new UsageError(`${address.label}: stopsignal= takes a signal, such as TERM`);
  return signal;
}

/** `queues=SERVICE:a,b`, once for each service. Without a service, they are those of every service, under null. */
function namedQueues({ params, label }: SourceAddress): Map<string | null, string[]> {
  const named = new Map<string | null, string[]>();
  for (const value of params.getAll('queues')) {
    const [, service = null, list = ''] = /^(?:([^:,]+):)?(.*)$/s.exec(value) ?? [];
    const queues = list.split(',').map((name) => cleanName(name.trim()));
    if (queues.includes('')) throw new UsageError(`${label}: write queues= as in queues=SERVICE:mail,video`);
    named.set(service, [...(named.get(service) ?? []), ...queues]);
  }
  return named;
}

export function readKeeperOptions(address: SourceAddress, options: SourceOptions): KeeperOptions {
  const patterns = patternNames.map((name) => [name, param(address, name) ?? options.patterns[name]]);
  const named = namedQueues(address);
  const configured = new Map(Object.entries(options.queues ?? {}));
  return {
    matchers: new Matchers(Object.fromEntries(patterns)),
    queuesOf(service, command) {
      const queues = named.get(service) ?? named.get(null) ?? configured.get(service) ?? command?.profile?.queues;
      return { queues, queueSystem: command?.profile?.queueSystem };
    },
  };
}

/** For `Observation.unknown`: why a keeper has no figures of jobs, and how to get them. */
export function unknownWithoutPatterns(keeper: string): Record<'jobsPerSec' | 'errorsPerSec' | 'loadPercent', string> {
  const fromOutput = `${keeper} counts no jobs. Add the queue's source, with ?queues=SERVICE:NAME on this URL for BullMQ; or ?ok=REGEX&fail=REGEX, to count them in the workers' output`;
  const loadPercent = `${keeper} does not know when a worker is busy; add the queue's source, or ?start=REGEX with ok or idle`;
  return { jobsPerSec: fromOutput, errorsPerSec: fromOutput, loadPercent };
}
