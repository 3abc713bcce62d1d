/*
 * What a server holds of the time before we came, as plain JSON. As in an observation, text is cleaned and times are on
 * our clock.
 */

/** Nothing older than this is shown, so it need not be read. */
export const pastMs = 3_600_000;

/** The means over one stretch of time. What is left out is unknown. */
export type PastSample = {
  readonly from: number;
  readonly to: number;
  /** Attempts, failed ones included. */
  readonly jobsPerSec?: number;
  readonly errorsPerSec?: number;
  readonly waiting?: number;
  /** Its rates are lower bounds, as when they leave out the attempts that were retried. */
  readonly isPartial?: true;
};

/** The id of one of the system's queues, or the name of one of its services. With neither, the whole system. */
export type PastSubject = { readonly queue?: string; readonly service?: string };

/** Where two overlap, the later in the list counts. Time that none covers is a gap, so an idle stretch needs a sample of zeros. */
export type PastSeries = PastSubject & { readonly samples: readonly PastSample[] };

export type PastEvent = PastSubject & {
  readonly at: number;
  /** `pattern`: an error that had not been seen before. */
  readonly kind: 'paused' | 'resumed' | 'scaled' | 'pattern';
  /** A phrase that follows the subject's name: "paused". */
  readonly text: string;
};

/**
 * Give each figure once, for the smallest subject that the server counts it for: the core adds queues up to services,
 * and those to the whole. It also makes the events that `startedAt`, `crashes` and `exits` tell of.
 */
export type Past = { readonly series?: readonly PastSeries[]; readonly events?: readonly PastEvent[] };
