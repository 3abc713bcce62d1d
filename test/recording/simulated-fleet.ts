import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { FleetFold } from '../../src/fleet/fold.ts';
import { defaultThresholds } from '../../src/model/thresholds.ts';
import { logsNewestFirst } from '../../src/protocols/recording-format/logs.ts';
import { openParts } from '../../src/protocols/recording-format/parts.ts';
import { FolderStore } from '../../src/recording/folder-store.ts';
import { RecordingReader } from '../../src/recording/reader.ts';
import { Recorder } from '../../src/recording/recorder.ts';

export const start = Date.UTC(2027, 0, 4, 3);

export function seededRandom(seed = 1) {
  let state = seed;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/**
 * A made-up job system in which every figure of every row changes at every poll, and each busy worker holds a new job.
 * While `failing` is set, half of the first service's jobs fail and the first queue's backlog grows.
 */
export class SimulatedFleet {
  failing = false;
  state = 'connected';
  random = seededRandom();
  #jobId = 1_000_000;

  constructor({ workers = 100, queues = 20, services = 10, scope = {} } = {}) {
    this.scope = scope;
    this.fold = new FleetFold(scope, defaultThresholds);
    this.workers = Array.from({ length: workers }, (_, at) => ({
      pid: 4000 + at,
      service: `service-${at % services}`,
      host: `app-${Math.floor(at / services) % 2}`,
      queue: `queue-${at % queues}`,
      memory: 4096 * (20_000 + at),
      jobs: 0,
    }));
    this.queues = Array.from({ length: queues }, (_, at) => ({ name: `queue-${at}`, backlog: 0, failed: 0 }));
  }

  #worker(worker, time) {
    const { random } = this;
    const { pid, service, host, queue } = worker;
    const jobsPerSec = 8 + 4 * random();
    const busy = random() < 0.6;
    worker.jobs += Math.round(jobsPerSec);
    this.#jobId += Math.round(jobsPerSec);
    return {
      id: `${host}:${pid}`,
      service,
      host,
      pool: 'shop',
      pid,
      startedAt: start - 86_400_000 + pid,
      state: 'running',
      metrics: {
        jobsPerSec,
        errorsPerSec: this.failing && service === 'service-0' ? jobsPerSec / 2 : 0,
        loadPercent: 40 + 30 * random(),
        cpuPercent: 10 + 20 * random(),
        memoryBytes: worker.memory + 4096 * Math.floor(500 * random()),
      },
      counters: { at: time, jobs: worker.jobs },
      busy: Number(busy),
      jobs: busy
        ? [{ id: `${this.#jobId}`, name: 'SendMail', queue, startedAt: time - Math.floor(200 * random()) }]
        : [],
      queues: [queue],
    };
  }

  #queue(queue, at) {
    const { random } = this;
    queue.backlog = this.failing && at === 0 ? queue.backlog + 50 : 0;
    queue.failed += Number(random() < 0.05);
    return {
      id: queue.name,
      name: queue.name,
      waiting: queue.backlog + Math.floor(8 * random()),
      active: Math.floor(6 * random()),
      delayed: Math.floor(40 * random()),
      failed: queue.failed,
      oldestWaitSec: random(),
      paused: false,
      jobsPerSec: 40 + 20 * random(),
      errorsPerSec: 0,
      arrivalsPerSec: 40 + 20 * random(),
      consumers: 5,
    };
  }

  /** One poll, as a recorder takes it. */
  poll(time) {
    const isLost = this.state !== 'connected';
    if (!isLost) {
      this.seenAt = time;
      this.observation = {
        system: { id: 'shop', name: 'Shop', role: 'jobs' },
        workers: this.workers.map((worker) => this.#worker(worker, time)),
        queues: this.queues.map((queue, at) => this.#queue(queue, at)),
      };
    }
    const status = {
      name: 'redis://shop',
      kind: 'redis',
      looksFor: 'jobs',
      state: this.state,
      error: isLost ? 'connection refused' : null,
      seenAt: this.seenAt,
      retryAt: null,
      notices: [],
      searching: false,
      unreadable: [],
      progress: null,
    };
    const readings = [{ status, observations: [this.observation] }];
    return { scope: this.scope, thresholds: defaultThresholds, readings, snapshot: this.fold.step(readings, time) };
  }

  /** Polls once a second, and gives the snapshots that `keep` is true for. */
  run(recorder, from, seconds, keep = true) {
    const snapshots = [];
    for (let second = 0; second < seconds; second++) {
      const state = this.poll(from + 1000 * second);
      recorder.add(state, this.fold.events.entries);
      if (keep) snapshots.push(state.snapshot);
    }
    return snapshots;
  }
}

export function recorderIn(folder, { bytes = 2e9, ageMs = 14 * 86_400_000, ...options } = {}) {
  const store = new FolderStore(folder, { limits: { bytes, ageMs }, onProblem() {}, ...options });
  return new Recorder(store, { maxWorkers: Infinity, cpuShare: Infinity });
}

export function readerOf(path, scope = {}) {
  return new RecordingReader(openParts(path), scope);
}

export const always = { from: -Infinity, to: Infinity };

export function logEntry(time, message, fields = {}) {
  return { time, level: 7, service: 'service-0', host: 'app-0', pool: 'shop', pid: 4000, message, ...fields };
}

export function messagesIn(path, range = always) {
  const batches = [...logsNewestFirst(openParts(path)(), range)].reverse();
  return batches.flatMap(({ entries }) => entries.map(({ message }) => message));
}

export function diskUsage(folder) {
  const sizeOf = (name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  return readdirSync(folder).reduce((sum, name) => sum + sizeOf(name), 0);
}

/** A snapshot as plain JSON, without what is not stored: the counters that rates were made from, and servers' pasts. */
function plain(snapshot) {
  return JSON.parse(
    JSON.stringify(snapshot, (key, value) => (key === 'counters' || key === 'past' ? undefined : value)),
  );
}

/** Each place where a replayed snapshot is not the live one. Only fractions may differ, by their rounding. */
export function differences(live, replayed) {
  const compare = (a, b, path) => {
    if (typeof a === 'object' && typeof b === 'object' && a && b)
      return Object.keys({ ...a, ...b }).flatMap((key) => compare(a[key], b[key], `${path}.${key}`));
    const isFraction = typeof a === 'number' && typeof b === 'number' && ![a, b].every(Number.isInteger);
    const isSame = isFraction ? Math.abs(a - b) <= 0.01 * Math.abs(a) : a === b;
    return isSame ? [] : [`${path}: ${JSON.stringify(a)} live, ${JSON.stringify(b)} replayed`];
  };
  return compare(plain(live), plain(replayed), '');
}
