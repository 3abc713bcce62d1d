import type { OutputPatterns } from '../../model/source.ts';
import type { Drain } from '../../process/stop/drain.ts';

/** What is known of a framework's worker from its command line or process title. It holds none of that text. */
export type Profile = {
  /** For people: "Laravel". */
  readonly framework: string;
  /** The subcommand that it runs: "queue:work". */
  readonly mode?: string;
  /** Left out where no signal is known to drain it. */
  readonly drain?: Drain;
  /** The queues that it serves. Empty where the command line does not name them. */
  readonly queues?: readonly string[];
  /** The id of the job system that holds those queues, where the command line says. */
  readonly queueSystem?: string;
  /** The lines that it prints about its jobs. The same object for all workers of a framework. */
  readonly patterns?: OutputPatterns;
  /** Its `start` lines also stand for attempts that fail and are retried, which print no end. */
  readonly retriesSilently?: true;
  /** The environment that gives a worker a name of its own, where copies of one command would share one. */
  naming?(id: string): Readonly<Record<string, string>>;
};

/** Gives the profile for a program, named without its folder, and its arguments. */
export type ProfileReader = (program: string, args: readonly string[]) => Profile | null;

/** The last value of an option, written as `--name value` or `--name=value`. */
export function optionValue(args: readonly string[], ...names: string[]): string | undefined {
  const at = args.findLastIndex((word) => names.includes(word.replace(/=.*/s, '')));
  const word = args[at];
  return word?.includes('=') ? word.slice(word.indexOf('=') + 1) : word && args[at + 1];
}
