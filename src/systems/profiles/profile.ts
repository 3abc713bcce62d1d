import type { OutputPatterns } from '../../model/source.ts';

/** How a framework's worker is made to finish its jobs and leave. Signals are named without SIG. */
export type Drain = {
  /** Goes to its main process alone, once. The main process stops its own children. */
  readonly signal: 'TERM' | 'INT' | 'QUIT';
  /** It drains only if its process also catches this signal. PHP seems to catch TERM with or without pcntl. */
  readonly provedBy?: 'CONT';
  /** It cuts its own jobs short this long after the signal, unless it was quieted first. */
  readonly limitSec?: number;
  /** Makes it take no new job, with no time limit. `doneTitle` matches its process title once it holds none. */
  readonly quiet?: { readonly signal: 'TSTP'; readonly doneTitle: RegExp };
  /** The main process dies at once, and its child finishes the job and leaves. A signal to the child cuts the job. */
  readonly childFinishes?: true;
};

/** What is known of a framework's worker from its command line or process title. It holds none of that text. */
export type Profile = {
  /** For people: "Laravel". */
  readonly framework: string;
  /** The subcommand that it runs: "queue:work". */
  readonly mode?: string;
  /** Left out where no signal is known to drain it. */
  readonly drain?: Drain;
  /** The queues that it serves, where the command line names them. */
  readonly queues?: readonly string[];
  /** The id of the job system that holds those queues, where the command line says. */
  readonly queueSystem?: string;
  /** The lines that it prints about its jobs. The same object for all workers of a framework. */
  readonly patterns?: OutputPatterns;
  /** Its `start` lines also stand for attempts that fail and are retried, which print no end. */
  readonly retriesSilently?: true;
};

/** Gives the profile for a program, named without its folder, and its arguments. */
export type ProfileReader = (program: string, args: readonly string[]) => Profile | null;

/** The last value of an option, written as `--name value` or `--name=value`. */
export function optionValue(args: readonly string[], ...names: string[]): string | undefined {
  const at = args.findLastIndex((word) => names.includes(word.replace(/=.*/s, '')));
  const word = args[at];
  return word?.includes('=') ? word.slice(word.indexOf('=') + 1) : word && args[at + 1];
}
