import type { JobControls, JobSet, JobWriter, Outcome, StoredJob } from '../model/job-controls.ts';
import type { QueueObservation } from '../model/observation.ts';
import type { Source } from '../model/source.ts';
import type { PlannedWrite } from '../model/write.ts';
import type { DemoJob, Queue } from './queue.ts';
import { demoServices } from './services.ts';

function observe({ name, sets, counts, workers, isPaused }: Queue): QueueObservation {
  const [oldest] = sets.waiting.values();
  return {
    id: name,
    name,
    waiting: sets.waiting.size,
    active: sets.active.size,
    delayed: sets.delayed.size,
    failed: sets.failed.size,
    oldestWaitSec: oldest ? (Date.now() - oldest.time) / 1000 : 0,
    paused: isPaused,
    jobsPerSec: null,
    errorsPerSec: null,
    counters: { at: performance.now(), ...counts },
    // The workers are still starting.
    consumers: counts.jobs === 0 ? null : workers.size,
  };
}

function toStored({ name }: Queue, job: DemoJob): StoredJob<DemoJob> {
  const { id, set, error, time, attempts, input } = job;
  const run = set === 'active' ? { startedAt: time, worker: null, progress: null } : undefined;
  const about = { id, queueId: name, name: demoServices[name].jobName, state: set, error, time, attempts };
  return { ...about, arguments: JSON.stringify(input), run, ref: job };
}

function writer<Item>(change: (item: Item) => Outcome): JobWriter<Item> {
  return { write: async (batch) => batch.map((item) => ({ status: 'fulfilled', value: change(item) })) };
}

function jobControls(queues: readonly Queue[]): JobControls<DemoJob> {
  const queueOf = (id: string): Queue => queues.find(({ name }) => name === id) as Queue;
  const isAsRead = ({ queueId, ref }: StoredJob<DemoJob>): boolean =>
    queueOf(queueId).sets[ref.set].get(ref.id) === ref;
  const setPaused =
    (isPaused: boolean) =>
    async ({ id }: QueueObservation): Promise<PlannedWrite> => ({
      effects: [isPaused ? 'Its workers finish the jobs in hand and get no more.' : 'Its workers get jobs again.'],
      async apply() {
        queueOf(id).isPaused = isPaused;
        return `queue ${id} is ${isPaused ? 'paused' : 'running'}`;
      },
    });
  return {
    sets: { failed: ['retry', 'delete'], waiting: ['delete'], delayed: ['promote', 'delete'], active: [] },
    hasUniqueIds: true,
    lacks: { completed: 'the demo does not keep them' },
    async *read({ queueIds, set }) {
      for (const queue of queueIds?.map(queueOf) ?? queues) {
        const jobs = Array.from(queue.sets[set as JobSet].values(), (job) => toStored(queue, job));
        yield { jobs: set === 'failed' ? jobs.reverse() : jobs, read: jobs.length };
      }
    },
    detail: async (job) =>
      isAsRead(job) ? { arguments: JSON.stringify(job.ref.input, null, 2), backtrace: [], logs: [], facts: {} } : null,
    plan: async (action, { id }) =>
      writer(({ job }) => {
        if (!isAsRead(job)) return 'changed';
        if (action === 'delete') queueOf(id).sets[job.ref.set].delete(job.id);
        else queueOf(id).move(job.ref, 'waiting');
        return 'done';
      }),
    save: async (jobs) => jobs.map((job) => (isAsRead(job) ? job.ref : null)),
    restore: async (id) =>
      writer(({ saved }) => {
        const [queue, job] = [queueOf(id), saved as DemoJob];
        if (Object.values(queue.sets).some((set) => set.has(job.id))) return 'changed';
        queue.put(job);
        return 'done';
      }),
    pause: setPaused(true),
    resume: setPaused(false),
  };
}

/** The demo's queues, as a job system that can be searched and changed like any other. */
export function queueSource(queues: readonly Queue[]): Source {
  const system = { id: 'queues', name: 'demo queues', role: 'jobs' } as const;
  const controls = { jobs: jobControls(queues) };
  return {
    name: 'queues',
    kind: 'demo',
    looksFor: 'its own queues',
    connect: async () => ({
      poll: async () => [{ system, workers: [], queues: queues.map(observe) }],
      controls: () => controls,
      close() {},
    }),
  };
}
