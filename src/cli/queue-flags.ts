import { UsageError } from '../errors.ts';
import { allJobSets, jobActionNames, jobStates } from '../model/job-controls.ts';
import { commonFlags, type Flags, type Invocation } from './command.ts';
import { flagName, reportFlags, writeFlags } from './flags.ts';

const choiceFlags = {
  id: { type: 'string', multiple: true, value: 'ID', summary: 'only this job; a list then shows it whole' },
  name: { type: 'string', value: 'REGEX', summary: 'only jobs whose class matches' },
  error: { type: 'string', value: 'REGEX', summary: 'only jobs whose error matches' },
  args: { type: 'string', value: 'REGEX', summary: 'only jobs whose arguments match' },
  match: { type: 'string', short: 'm', value: 'REGEX', summary: 'only jobs whose id, class, error or arguments match' },
  state: {
    type: 'string',
    multiple: true,
    choices: Object.keys(jobStates),
    value: 'STATE',
    summary: 'only jobs in this state; delete takes failed jobs unless told otherwise',
  },
  limit: { type: 'number', whole: true, min: 1, value: 'N', summary: 'at most this many jobs' },
  number: { type: 'number', short: 'n', whole: true, min: 1, value: 'N', summary: 'at most this many of each queue' },
} as const satisfies Flags;

const ownFlags = {
  queue: { type: 'string', short: 'q', value: 'NAME', summary: 'only this queue; needed with --all, pause and resume' },
  ...choiceFlags,
  all: { type: 'boolean', short: 'a', summary: 'act on every job of the queue; needed when no filter is given' },
  rate: { type: 'number', min: 0.01, value: 'N', summary: 'change at most this many jobs a second' },
  file: { type: 'string', value: 'FILE', summary: 'the undo file that a delete wrote, for restore' },
  showSecrets: { type: 'boolean', summary: 'do not mask passwords, tokens and other secrets' },
  allowDowntime: { type: 'boolean', summary: 'go ahead even if a lock, a batch or a parent job is harmed' },
  ...writeFlags,
  ...reportFlags,
} as const satisfies Flags;

export const queueFlags = { ...ownFlags, ...commonFlags } as const satisfies Flags;

export type QueueInvocation = Invocation<typeof queueFlags>;

const choosing = Object.keys(choiceFlags);
const writing = Object.keys(writeFlags);
const listing = ['queue', ...choosing, 'showSecrets', 'json'];
const changing = ['queue', ...choosing, 'all', 'rate', ...writing];

/** The flags that each verb takes. Any other is refused, since an ignored flag would widen an action without a word. */
const flagsOfVerb: Readonly<Record<string, readonly string[]>> = {
  list: ['queue', ...Object.keys(reportFlags)],
  find: listing,
  ...Object.fromEntries(allJobSets.toSorted().map((set) => [set, listing])),
  ...Object.fromEntries(jobActionNames.map((action) => [action, changing])),
  delete: [...changing, 'allowDowntime'],
  restore: ['file', 'rate', 'allowDowntime', ...writing],
  pause: ['queue', ...writing],
  resume: ['queue', ...writing],
};

export const queueVerbs = Object.keys(flagsOfVerb);

export function isWriteVerb(verb: string): boolean {
  return flagsOfVerb[verb]?.includes('yes') ?? false;
}

/** Throws a UsageError unless the verb uses every flag that is given, and has those that it needs. */
export function checkQueueFlags({ verb, flags }: QueueInvocation): void {
  const given = (Object.keys(ownFlags) as (keyof typeof ownFlags)[]).filter((key) => {
    const value = flags[key];
    return Array.isArray(value) ? value.length > 0 : value !== undefined && value !== false;
  });
  const unused = given.find((key) => !flagsOfVerb[verb]?.includes(key));
  if (unused) throw new UsageError(`queue ${verb} does not take ${flagName(unused)}`);
  const needs = (what: string): UsageError => new UsageError(`queue ${verb} needs ${what}`);
  const isFiltered = given.some((key) => ['id', 'name', 'error', 'args', 'match'].includes(key));
  const isJobAction = jobActionNames.some((action) => action === verb);
  if (verb === 'restore' && flags.file === undefined) throw needs('--file FILE');
  if (verb === 'find' && !isFiltered && flags.state.length === 0)
    throw needs('--id, --name, --error, --args, --match or --state');
  if (flags.queue === undefined && (verb === 'pause' || verb === 'resume' || (isJobAction && !isFiltered)))
    throw needs('--queue NAME');
  if (isJobAction && (flags.all ? flags.id.length > 0 : !isFiltered && !(flags.limit ?? flags.number)))
    throw needs('either --id ID or --all, or a filter such as --error REGEX');
  const foreign = allJobSets.some((set) => set === verb) && flags.state.find((state) => jobStates[state] !== verb);
  if (foreign) throw new UsageError(`queue ${verb} has no ${foreign} jobs; queue find looks in every state`);
}
