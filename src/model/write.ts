/** A worker that cannot be restarted, or an action that cannot be taken, and why. */
export type Refusal = { readonly refusal: string };

export function isRefusal<T extends object>(value: T | Refusal): value is Refusal {
  return 'refusal' in value;
}

/**
 * Whether a worker finishes the jobs in hand when it is asked to stop. `yes` needs evidence: its job system or
 * framework is known to, it uses the reporter, its process is proved to handle the signal, or its pool file says so.
 * `unknown` is refused until the user declares it. `no` needs --allow-downtime.
 */
export type Drains = 'yes' | 'unknown' | 'no';

/** One write, worked out but not yet made. */
export type PlannedWrite = {
  /** What will happen, in sentences, for the preview. */
  readonly effects: readonly string[];
  readonly warnings?: readonly string[];
  /** Why work may be lost or go unserved. Such a write needs --allow-downtime. */
  readonly downtime?: string;
  /** For a write that asks workers to stop: their ids, and the least that is known of their draining. */
  readonly stops?: { readonly workerIds: readonly string[]; readonly drains: Drains };
  /** It bounds its own waits. When `signal` aborts it ends tidily, and throws an error that says how far it got. */
  readonly stopsItself?: true;
  /** When it is interrupted it has something to take back, for which it is given a moment. */
  readonly tidiesUp?: true;
  /** Resolves, with a sentence on what was seen, only once the effect is confirmed. Otherwise it throws. */
  apply(signal: AbortSignal, progress: (note: string) => void): Promise<string>;
};
