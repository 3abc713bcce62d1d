/** How a framework's worker is made to finish its jobs and leave. Signals are named without SIG. */
export type Drain = {
  /** Goes to its main process alone, once. The main process stops its own children. */
  readonly signal: 'TERM' | 'INT' | 'QUIT' | 'HUP' | 'USR1' | 'USR2';
  /** It drains only if its process also catches this signal. PHP seems to catch TERM with or without pcntl. */
  readonly provedBy?: 'CONT';
  /** Why the signal alone is no evidence of a drain, in some versions or set-ups: a sentence for the preview. */
  readonly doubt?: string;
  /** It cuts its own jobs short this long after the signal, unless it was quieted first. */
  readonly limitSec?: number;
  /** Makes it take no new job, with no time limit. `doneTitle` matches its process title once it holds none. */
  readonly quiet?: { readonly signal: 'TSTP'; readonly doneTitle: RegExp };
  /** The main process dies at once, and its child finishes the job and leaves. A signal to the child cuts the job. */
  readonly childFinishes?: true;
};
