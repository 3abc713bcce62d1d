import { inBatches } from '../../../collections.ts';
import { type Past, type PastEvent, type PastSample, pastMs } from '../../../model/past.ts';
import { known } from '../../../transports/redis/replies.ts';
import { BackgroundPast } from '../../kit/background-past.ts';
import { Steps } from '../../kit/past-samples.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { type Attempt, JobTracker } from './attempts.ts';
import { readCounts } from './counts.ts';
import { readMinutes } from './past-minutes.ts';
import type { WatchedQueue } from './queue.ts';
import { RetryChecker } from './retries.ts';
import { type Budget, budgetOf, EventStream, type QueueEvent } from './stream.ts';

/** All that one connection reads of the past. The entries are those of one busy poll. */
const most = { queues: 100, entries: 60_000, bytes: 6_000_000, ms: 20_000 };
const queuesAtOnce = 10;
const retriesChecked = 50;
const stepMs = 5000;
/** What the stream of a queue begins with, unless it has been trimmed. */
const firstEvents = ['added', 'paused', 'drained'];
const waitingStates = ['wait', 'waiting', 'paused', 'prioritized'];

type QueuePast = { readonly samples: PastSample[]; readonly events: PastEvent[] };

function backlogChange({ name, prev }: QueueEvent): number {
  if (name === 'waiting') return 1;
  return name === 'active' || (name === 'removed' && waitingStates.includes(prev)) ? -1 : 0;
}

/** The backlog at the end of each step, by undoing the events from the present count. */
function backlogs(steps: Steps, events: readonly QueueEvent[], present: number | null): (number | undefined)[] {
  if (present === null) return [];
  const changes = new Array<number>(steps.count).fill(0);
  for (const event of events) {
    const step = Math.min(steps.count - 1, steps.indexOf(event.at));
    // `clean` does not say which jobs it took.
    if (step >= 0) (changes[step] as number) += event.name === 'cleaned' ? Number.NaN : backlogChange(event);
  }
  const counts: (number | undefined)[] = [];
  let waiting = present;
  for (let step = steps.count - 1; step >= 0 && !Number.isNaN(waiting); step--) {
    counts[step] = Math.max(0, waiting);
    waiting -= changes[step] as number;
    // More than the jobs that moved between the two reads: `drain` has taken some, and writes no event.
    if (waiting < -Math.max(5, events.length / 1000)) return [];
  }
  return counts;
}

function pauses({ keys, link }: WatchedQueue, events: readonly QueueEvent[]): PastEvent[] {
  return events.flatMap(({ name, at }) =>
    name === 'paused' || name === 'resumed'
      ? { at: link.clock.toLocal(at), kind: name, queue: keys.base, text: `queue ${name}` }
      : [],
  );
}

/** The event stream as far as it goes, and before that what is counted by the minute. */
async function readQueue(queue: WatchedQueue, budget: Budget): Promise<QueuePast> {
  const { link, keys, meta } = queue;
  const now = link.now();
  const from = now - pastMs;
  // A stream of its own, so that the pages of the polls stay as they are sized.
  const stream = new EventStream(link, queue.stream.key);
  const [counts, read] = await Promise.all([
    readCounts(link.client, keys),
    stream.readBack('-', budget, 32, (page) => (page.at(-1)?.at ?? 0) < from).then(known),
  ]);
  const events = read?.events.toReversed() ?? [];
  const [oldest] = events;
  const isUntrimmed = oldest
    ? events.length < meta.maxEvents && firstEvents.includes(oldest.name)
    : !counts.sizes.completed && !counts.sizes.failed;
  const steps = new Steps(read?.complete && isUntrimmed ? from : Math.max(from, oldest?.at ?? now), now, stepMs);

  const { attempts } = await new RetryChecker(link.client, keys, retriesChecked).check(new JobTracker().follow(events));
  const tally = (some: readonly Attempt[]): number[] => steps.tally(some.map(({ event }) => event.at));
  const [jobs, errors] = [tally(attempts), tally(attempts.filter(({ ending }) => ending !== 'completed'))];
  const waiting = backlogs(steps, events, counts.waiting);
  const samples = steps.samples(link.clock, (step, seconds) =>
    seconds < 1
      ? null
      : {
          jobsPerSec: (jobs[step] ?? 0) / seconds,
          errorsPerSec: (errors[step] ?? 0) / seconds,
          waiting: waiting[step],
        },
  );
  const hasRetries =
    attempts.length === 0 || attempts.some(({ ending }) => ending === 'retried' || ending === 'stalled');
  const earlier = steps.from > from ? await readMinutes(queue, from, now, hasRetries) : [];
  return { samples: [...earlier, ...samples], events: pauses(queue, events) };
}

/** Nothing was written to its stream for as far back as is wanted, so there is nothing to read. */
function isAtRest({ activity: { cursor }, link }: WatchedQueue): boolean {
  return cursor !== null && cursor !== '0-0' && Number.parseInt(cursor, 10) < link.now() - pastMs;
}

function restingPast({ counts }: WatchedQueue): QueuePast {
  const [to, waiting] = [Date.now(), counts?.waiting ?? undefined];
  return { samples: [{ from: to - pastMs, to, jobsPerSec: 0, errorsPerSec: 0, waiting }], events: [] };
}

function trouble({ activity, counts }: WatchedQueue): number {
  return (activity.rates.errors ?? 0) * 1e6 + (counts?.waiting ?? 0) + (activity.rates.jobs ?? 0);
}

/** Reads the last hour of each queue once, as the queues are found. Where there are too many, the troubled come first. */
export class QueuePasts {
  readonly #read = new WeakSet<WatchedQueue>();
  readonly #left = { ...most };
  #batch: BackgroundPast | undefined;

  constructor(private readonly link: RedisLink) {}

  poll(queues: readonly WatchedQueue[]): Past | undefined {
    if ((this.#batch?.isOver ?? true) && this.#left.queues > 0 && this.link.clock.isKnown) {
      const unread = queues.filter((queue) => queue.state && !this.#read.has(queue));
      for (const queue of unread) this.#read.add(queue);
      if (unread.length > 0) this.#batch = new BackgroundPast(this.link, () => this.#readAll(unread));
    }
    return this.#batch?.poll();
  }

  async #readAll(queues: readonly WatchedQueue[]): Promise<Past> {
    const left = this.#left;
    const until = performance.now() + most.ms;
    const pasts = new Map(
      queues
        .filter(isAtRest)
        .slice(0, 10 * most.queues)
        .map((queue) => [queue, restingPast(queue)]),
    );
    const busy = queues.filter((queue) => !isAtRest(queue)).sort((a, b) => trouble(b) - trouble(a));
    const chosen = busy.slice(0, left.queues);
    left.queues -= chosen.length;
    // The quiet come first, and leave the rest of their share to the others.
    for (const [at, batch] of inBatches(chosen.reverse(), queuesAtOnce).entries()) {
      const sharers = chosen.length - at * queuesAtOnce;
      const share = {
        entries: Math.max(left.entries / sharers, most.entries / most.queues),
        bytes: Math.max(left.bytes / sharers, most.bytes / most.queues),
      };
      const reads = batch.map(async (queue) => {
        const budget = { ...budgetOf(share.entries, until - performance.now()), bytes: share.bytes };
        pasts.set(queue, await readQueue(queue, budget));
        left.entries -= share.entries - budget.entries;
        left.bytes -= share.bytes - budget.bytes;
      });
      await Promise.all(reads);
    }
    return {
      series: [...pasts].map(([{ keys }, { samples }]) => ({ queue: keys.base, samples })),
      events: [...pasts.values()].flatMap(({ events }) => events),
    };
  }
}
