/** A source that lives in memory, so that a test can put any fleet on the screen and see every write. */
export function madeUpSource({ name = 'test://fleet', drainMs = 0, drains = 'yes' } = {}) {
  let nextPid = 100;
  let live = null;
  const change = (what, effect = () => {}) =>
    Promise.resolve({
      effects: [`will ${what}`],
      async apply() {
        fleet.writes.push(what);
        effect();
        return `did ${what}`;
      },
    });
  const remove = (id) => {
    fleet.workers = fleet.workers.filter((worker) => worker.id !== id);
  };
  const replace = (old) => {
    remove(old.id);
    fleet.addWorker(old.service, { host: old.host, pool: old.pool, ...fleet.release });
  };

  const fleet = {
    workers: [],
    queues: [],
    jobs: { failed: [], waiting: [], delayed: [], active: [] },
    /** More fields of the report. */
    report: {},
    /** Fields of the workers that a restart starts. */
    release: {},
    /** Ids of workers that ignore a request to stop. */
    stubborn: new Set(),
    /** Set it, and every poll fails with it. */
    failure: null,
    writes: [],
    history: [],
    /** How often jobs were read. */
    reads: 0,
    /** By a job's id: a promise that a read waits for before it gives that job. */
    gates: new Map(),
    addJob(set, fields = {}) {
      const id = String(Object.values(fleet.jobs).flat().length + 1);
      fleet.jobs[set].push({
        id,
        queueId: 'orders',
        arguments: null,
        name: 'Job',
        state: set,
        error: null,
        time: Date.now(),
        attempts: 1,
        ...fields,
      });
    },
    addWorker(service, { metrics, ...fields } = {}) {
      const pid = nextPid++;
      const worker = {
        id: `w${pid}`,
        service,
        host: 'app-1',
        pool: 'main',
        pid,
        startedAt: Date.now() - 60_000,
        state: 'running',
        metrics: {
          jobsPerSec: 10,
          errorsPerSec: 0,
          loadPercent: 20,
          cpuPercent: 5,
          memoryBytes: 50 * 2 ** 20,
          ...metrics,
        },
        ...fields,
      };
      fleet.workers = [...fleet.workers, worker];
      return worker;
    },
    addQueue(queueName, fields = {}) {
      const counts = { waiting: 0, active: 0, delayed: 0, failed: 0, oldestWaitSec: 0, consumers: 1 };
      fleet.queues.push({
        id: queueName,
        name: queueName,
        ...counts,
        paused: false,
        jobsPerSec: 1,
        errorsPerSec: 0,
        ...fields,
      });
    },
    log(message, fields = {}) {
      const entry = {
        time: Date.now(),
        level: 7,
        service: 'mail',
        host: 'app-1',
        pool: 'main',
        pid: 100,
        message,
        ...fields,
      };
      if (live) live(entry);
      else fleet.history.push(entry);
    },
    system: { id: 'made-up', name: 'Madeup', role: 'keeper' },
    controls: {
      restart: (worker) => ({
        order: 'stop-first',
        summary: 'ask it to stop',
        drains,
        respawns: true,
        settleMs: 0,
        timeoutMs: fleet.stubborn.size > 0 ? 1000 : undefined,
        recovery: 'read its log',
        async stop() {
          fleet.writes.push(`stop ${worker.id}`);
          if (!fleet.stubborn.has(worker.id)) setTimeout(() => replace(worker), drainMs);
        },
        async kill() {
          fleet.writes.push(`kill ${worker.id}`);
          replace(worker);
        },
      }),
      scale: (service, count) => change(`scale ${service} to ${count}`),
      workerActions: { quiet: (worker) => change(`quiet ${worker.id}`) },
      jobs: {
        sets: { failed: ['retry', 'delete'], waiting: [], active: [] },
        lacks: { promote: 'it has no delayed jobs' },
        async *read({ set }) {
          fleet.reads++;
          for (const job of fleet.jobs[set]) {
            await fleet.gates.get(job.id);
            yield { jobs: [job], read: 1 };
          }
        },
        detail: async (job) => ({ arguments: job.arguments, backtrace: ['at charge (pay.js:7)'], logs: [], facts: {} }),
        plan: async (action) => ({
          async write(batch) {
            fleet.writes.push(...batch.map(({ job }) => `${action} ${job.id}`));
            fleet.jobs.failed = fleet.jobs.failed.filter(({ id }) => !batch.some(({ job }) => job.id === id));
            return batch.map(() => ({ status: 'fulfilled', value: 'done' }));
          },
        }),
        pause: (queue) => change(`pause ${queue.name}`),
      },
    },
    source: {
      name,
      kind: 'test',
      looksFor: 'made-up workers',
      connect: async () => ({
        async poll() {
          if (fleet.failure) throw new Error(fleet.failure);
          const workers = fleet.workers.map((worker) => ({ ...worker, metrics: { ...worker.metrics } }));
          return [{ system: fleet.system, workers, queues: [...fleet.queues], ...fleet.report }];
        },
        controls: () => fleet.controls,
        async readLogs(request) {
          live = request.live;
          return fleet.history;
        },
        close() {},
      }),
    },
  };
  return fleet;
}
